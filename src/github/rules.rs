//! What a branch requires, and which workflows are switched on.

use serde::Deserialize;
use serde_json::Value;

use super::{GitHub, MergeMethod, Result, unless_refused};
use crate::ci::expected::Required;
use crate::ids::{WorkflowId, component};

/// Branch protection and rulesets together, since neither shows the other.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    /// Whether any rule at all applies, those that are not read here included.
    pub protected: bool,
    pub required: Vec<Required>,
    pub forbidden_methods: Vec<MergeMethod>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct ListedWorkflow {
    pub id: WorkflowId,
    pub path: String,
    state: String,
}

impl ListedWorkflow {
    pub fn is_disabled(&self) -> bool {
        self.state.starts_with("disabled")
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Rules {
    fn require(&mut self, name: &Value, app: &Value) {
        if let Some(name) = name.as_str() {
            self.required.push(Required { name: name.to_owned(), app: app.as_u64() });
        }
    }
}

impl GitHub {
    pub async fn rules(&self, branch: &str) -> Result<Rules> {
        let branch = component(branch);
        let (protection, rulesets) =
            (format!("branches/{branch}"), format!("rules/branches/{branch}"));
        let (protection, rulesets) =
            futures::join!(self.get::<Value>(&protection), self.list::<Value>(&rulesets, None));
        // A plan without these features answers 403.
        let protection = unless_refused(protection, &[403, 404])?.unwrap_or_default();
        let rulesets = unless_refused(rulesets, &[403, 404])?.unwrap_or_default();

        let protected = protection["protected"] == true || !rulesets.is_empty();
        let mut rules = Rules { protected, ..Rules::default() };
        if protection["protection"]["enabled"] == true {
            // Only an administrator may read this, and only theirs is a merge that GitHub lets through.
            let whole = self.get::<Value>(&format!("branches/{branch}/protection")).await;
            let whole = unless_refused(whole, &[403, 404])?.unwrap_or_default();
            if whole["required_linear_history"]["enabled"] == true {
                rules.forbidden_methods.push(MergeMethod::Merge);
            }
        }
        let classic = &protection["protection"]["required_status_checks"];
        if classic["enforcement_level"] != "off" {
            items(&classic["checks"])
                .for_each(|check| rules.require(&check["context"], &check["app_id"]));
            items(&classic["contexts"]).for_each(|name| rules.require(name, &Value::Null));
        }
        for rule in &rulesets {
            let parameters = &rule["parameters"];
            for check in items(&parameters["required_status_checks"]) {
                rules.require(&check["context"], &check["integration_id"]);
            }
            if rule["type"] == "required_linear_history" {
                rules.forbidden_methods.push(MergeMethod::Merge);
            }
            if let Ok(allowed) =
                Vec::<MergeMethod>::deserialize(&parameters["allowed_merge_methods"])
            {
                let all = [MergeMethod::Merge, MergeMethod::Squash, MergeMethod::Rebase];
                rules
                    .forbidden_methods
                    .extend(all.iter().filter(|method| !allowed.contains(method)));
            }
        }
        Ok(rules)
    }

    pub async fn workflows(&self) -> Result<Vec<ListedWorkflow>> {
        let listed = self.list("actions/workflows", Some("workflows")).await;
        Ok(unless_refused(listed, &[403, 404])?.unwrap_or_default())
    }
}
