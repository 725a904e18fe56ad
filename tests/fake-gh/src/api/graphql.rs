//! Executes any GraphQL document against the objects of `schema`, and prices it as GitHub does.

use std::collections::BTreeSet;

use graphql_parser::query::{
    self as ast, Definition, OperationDefinition, Selection, TypeCondition,
};
use serde_json::{Map, Value, json};

use super::schema::{Failure, Node, Resolved};
use super::{Op, Reply};
use crate::hub::{Breach, Hub, OPERATOR, Refusal, found};

type Field<'a> = ast::Field<'a, &'a str>;
type Selections<'a> = ast::SelectionSet<'a, &'a str>;

const MOST_NODES: u64 = 500_000;

pub(super) fn op(query: &str) -> Op {
    let ops = [
        ("markPullRequestReadyForReview", Op::MarkReady),
        ("convertPullRequestToDraft", Op::MakeDraft),
        ("enqueuePullRequest", Op::Enqueue),
        ("checkSuites", Op::Look),
    ];
    ops.into_iter().find(|(field, _)| query.contains(field)).map_or(Op::Read, |(_, op)| op)
}

fn error(status: u16, message: &str) -> Value {
    let kind = match status {
        403 => "FORBIDDEN",
        404 => "NOT_FOUND",
        _ => "UNPROCESSABLE",
    };
    json!({ "type": kind, "message": message })
}

pub(super) fn refusal(status: u16, message: &str) -> Reply {
    Reply::json(200, &json!({ "data": null, "errors": [error(status, message)] }))
}

/// What a document asks for at worst, known before it runs.
#[derive(Default)]
struct Survey<'a> {
    fetches: u64,
    nodes: u64,
    fields: BTreeSet<&'a str>,
    variables: BTreeSet<&'a str>,
}

struct Execution<'a> {
    variables: &'a Value,
    errors: Vec<Value>,
}

impl Hub {
    pub(super) fn graphql(&mut self, body: &Value) -> Reply {
        let mut execution = Execution { variables: &body["variables"], errors: Vec::new() };
        let reply = match execution.run(self, body["query"].as_str().unwrap_or_default()) {
            Ok(data) if execution.errors.is_empty() => json!({ "data": data }),
            Ok(data) => json!({ "data": data, "errors": execution.errors }),
            Err(invalid) => {
                if !self.missing_fields.iter().any(|field| invalid == no_field(field)) {
                    self.breach(Breach::Unmodelled, &invalid);
                }
                json!({ "errors": [{ "message": invalid }] })
            }
        };
        Reply::json(200, &reply)
    }

    fn mutate(&mut self, op: Op, input: &Value) -> Result<(), Refusal> {
        let number =
            input["pullRequestId"].as_str().and_then(|id| id.strip_prefix("PR_")?.parse().ok());
        let number = found(number.filter(|number| self.pulls.contains_key(number)))?;
        match op {
            _ if !self.pulls[&number].is_open() => {
                return Err(Refusal(422, "Pull request is closed".to_owned()));
            }
            Op::MarkReady => self.mark_ready(number, OPERATOR),
            Op::MakeDraft => self.pull(number).draft = true,
            _ => self.enqueue(number, input["expectedHeadOid"].as_str())?,
        }
        Ok(())
    }
}

fn no_field(name: &str) -> String {
    format!("Field '{name}' doesn't exist on this server")
}

impl Execution<'_> {
    /// The data, or why the document is invalid.
    fn run(&mut self, hub: &mut Hub, query: &str) -> Result<Value, String> {
        let document = ast::parse_query::<&str>(query).map_err(|error| error.to_string())?;
        let [Definition::Operation(operation)] = document.definitions.as_slice() else {
            return Err("Only documents of one operation are modelled".to_owned());
        };
        let (declared, selections) = match operation {
            OperationDefinition::SelectionSet(selections) => (&[][..], selections),
            OperationDefinition::Query(query) => {
                (&query.variable_definitions[..], &query.selection_set)
            }
            OperationDefinition::Mutation(mutation) => {
                (&mutation.variable_definitions[..], &mutation.selection_set)
            }
            OperationDefinition::Subscription(_) => {
                return Err("Subscriptions are not supported".to_owned());
            }
        };
        let mut survey = Survey::default();
        self.survey(selections, 1, &mut survey);
        let declared = declared.iter().map(|variable| variable.name).collect();
        if let Some(name) = survey.variables.symmetric_difference(&declared).next() {
            return Err(format!("Variable ${name} must be both declared and used"));
        } else if let Some(name) =
            hub.missing_fields.iter().find(|name| survey.fields.contains(**name))
        {
            return Err(no_field(name));
        } else if survey.nodes > MOST_NODES {
            return Err(format!(
                "This query requests up to {} possible nodes, over the limit of {MOST_NODES}",
                survey.nodes
            ));
        }
        hub.traffic.graphql_points += ((survey.fetches + 50) / 100).max(1);
        match operation {
            OperationDefinition::Mutation(_) => self.mutations(hub, selections),
            _ => self.select(hub, &Node::Query, selections).map(Value::Object),
        }
    }

    fn survey<'a>(&self, selections: &Selections<'a>, parents: u64, survey: &mut Survey<'a>) {
        for selection in &selections.items {
            match selection {
                Selection::Field(field) => {
                    survey.fields.insert(field.name);
                    let arguments = self.arguments(field, &mut survey.variables);
                    let size = arguments["first"].as_u64().or(arguments["last"].as_u64());
                    survey.fetches += size.map_or(0, |_| parents);
                    survey.nodes += size.unwrap_or(0) * parents;
                    self.survey(&field.selection_set, parents * size.unwrap_or(1), survey);
                }
                Selection::InlineFragment(fragment) => {
                    self.survey(&fragment.selection_set, parents, survey)
                }
                Selection::FragmentSpread(_) => {}
            }
        }
    }

    fn arguments<'a>(&self, field: &Field<'a>, used: &mut BTreeSet<&'a str>) -> Value {
        field.arguments.iter().map(|(name, value)| (*name, self.value(value, used))).collect()
    }

    fn value<'a>(&self, value: &ast::Value<'a, &'a str>, used: &mut BTreeSet<&'a str>) -> Value {
        match value {
            ast::Value::Variable(name) => {
                used.insert(name);
                self.variables[*name].clone()
            }
            ast::Value::Int(number) => json!(number.as_i64()),
            ast::Value::Float(number) => json!(number),
            ast::Value::String(text) => json!(text),
            ast::Value::Boolean(truth) => json!(truth),
            ast::Value::Null => Value::Null,
            ast::Value::Enum(name) => json!(name),
            ast::Value::List(items) => items.iter().map(|item| self.value(item, used)).collect(),
            ast::Value::Object(fields) => {
                fields.iter().map(|(name, value)| (*name, self.value(value, used))).collect()
            }
        }
    }

    fn mutations(&mut self, hub: &mut Hub, selections: &Selections) -> Result<Value, String> {
        let mut data = json!({});
        for selection in &selections.items {
            let field = match selection {
                Selection::Field(field) if op(field.name).writes() => field,
                other => return Err(format!("The mutation {other:?} is not modelled")),
            };
            let done =
                hub.mutate(op(field.name), &self.arguments(field, &mut BTreeSet::new())["input"]);
            let payload =
                done.map(|()| Node::plain("Payload", json!({ "clientMutationId": null })).into());
            let payload = payload.unwrap_or_else(|refusal| self.refused(refusal));
            data[field.alias.unwrap_or(field.name)] =
                self.complete(hub, payload, field, &Value::Null)?;
        }
        Ok(data)
    }

    fn refused(&mut self, Refusal(status, message): Refusal) -> Resolved {
        self.errors.push(error(status, &message));
        Resolved::Scalar(Value::Null)
    }

    fn select(
        &mut self,
        hub: &Hub,
        node: &Node,
        selections: &Selections,
    ) -> Result<Map<String, Value>, String> {
        let mut data = Map::new();
        for selection in &selections.items {
            match selection {
                Selection::Field(field) => {
                    let arguments = self.arguments(field, &mut BTreeSet::new());
                    let resolved = match node.field(hub, field.name, &arguments) {
                        Ok(resolved) => resolved,
                        Err(Failure::Refused(refusal)) => self.refused(refusal),
                        Err(Failure::NoSuchField) => {
                            return Err(format!(
                                "Field '{}' doesn't exist on type '{}'",
                                field.name,
                                node.kind()
                            ));
                        }
                    };
                    let value = self.complete(hub, resolved, field, &arguments)?;
                    data.insert(field.alias.unwrap_or(field.name).to_owned(), value);
                }
                Selection::InlineFragment(fragment) => {
                    if fragment
                        .type_condition
                        .as_ref()
                        .is_none_or(|TypeCondition::On(kind)| *kind == node.kind())
                    {
                        data.extend(self.select(hub, node, &fragment.selection_set)?);
                    }
                }
                Selection::FragmentSpread(_) => {
                    return Err("Named fragments are not modelled".to_owned());
                }
            }
        }
        Ok(data)
    }

    fn complete(
        &mut self,
        hub: &Hub,
        resolved: Resolved,
        field: &Field,
        arguments: &Value,
    ) -> Result<Value, String> {
        let selects = !field.selection_set.items.is_empty();
        match resolved {
            Resolved::Scalar(value) if value.is_null() || !selects => Ok(value),
            Resolved::Object(node) if selects => {
                self.select(hub, &node, &field.selection_set).map(Value::Object)
            }
            Resolved::Scalar(_) | Resolved::Object(_) => {
                Err(format!("Field '{}' has the wrong selections for its type", field.name))
            }
            Resolved::List(items) => {
                items.into_iter().map(|item| self.complete(hub, item, field, arguments)).collect()
            }
            Resolved::Connection(nodes) if only_counts(field) => {
                let count = Node::plain("Connection", json!({ "totalCount": nodes.len() }));
                self.complete(hub, count.into(), field, arguments)
            }
            Resolved::Connection(nodes) => {
                let page = page(nodes, arguments).ok_or_else(|| {
                    format!("Connection '{}' needs `first` or `last` of at most 100", field.name)
                })?;
                self.complete(hub, page.into(), field, arguments)
            }
        }
    }
}

/// Such a connection needs no page size.
fn only_counts(connection: &Field) -> bool {
    matches!(connection.selection_set.items.as_slice(), [Selection::Field(field)] if field.name == "totalCount")
}

/// Cursors are positions in the list.
fn page(mut nodes: Vec<Node>, arguments: &Value) -> Option<Node> {
    let size =
        |name| arguments[name].as_u64().filter(|size| *size <= 100).map(|size| size as usize);
    let total = nodes.len();
    let after =
        arguments["after"].as_str().and_then(|cursor| cursor.parse().ok()).unwrap_or(0).min(total);
    let range = match size("first") {
        Some(first) => after..total.min(after + first),
        None => total.saturating_sub(size("last")?)..total,
    };
    Some(Node::Page { end: range.end, total, nodes: nodes.drain(range).collect() })
}
