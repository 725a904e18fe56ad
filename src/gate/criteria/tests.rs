use super::*;

#[track_caller]
fn assert_found(body: &str, expected: &[&str]) {
    for body in [body.to_owned(), format!("\u{FEFF}{}\r\n", body.replace('\n', "\r\n"))] {
        let found = criteria("Title", &body);
        assert_eq!(found.items, expected, "{body}");
        assert_eq!(found.source, Source::AcceptanceCriteria, "{body}");
    }
}

#[test]
fn any_label_opens_any_list_and_any_section_ends_it() {
    let labels = [
        "## Acceptance criteria\n",
        "### 2. ✅ ACCEPTANCE  CRITERIA (all must hold):\n\n",
        "##Acceptance criteria\n",
        "Acceptance Criteria\n---\n",
        "**Acceptance criteria**\n",
        "__Definition of Done:__\n\n",
        "**Done when** \n",
        "acceptance criteria:\n",
        "This issue is done when:\n",
        "AC\n",
        "<h2>Success criteria</h2>\n\n",
        "<details><summary><b>Acceptance criteria</b></summary>\n\n",
    ];
    let lists = [
        "- [ ] one\n- [x] two\n",
        "* one\n\n* two\n\n",
        "1. one\n2. two\n",
        "3) one\n4) two\n",
        "• one\n• two\n",
        "[ ] one\n-[x] two\n",
        "AC1: one\nAC2: two\n",
        "<ul>\n<li>one</li><li>two</li>\n</ul>\n\n",
    ];
    let endings = [
        "",
        "## Rollout\n- no",
        "Out of scope:\n- no",
        "**Non-goals**\n- no\n\n**Later**\n- no",
        "\nOUT OF SCOPE: no",
        "#### Notes\nno",
        "\n---\nSent by a form",
        "\nThanks!",
    ];
    for label in labels {
        for list in lists {
            for ending in endings {
                assert_found(
                    &format!(
                        "- no\n\nWhy.\n{}{label}{list}{ending}",
                        if label.contains("---") { "\n" } else { "" }
                    ),
                    &["one", "two"],
                );
            }
        }
    }
}

#[test]
fn a_nested_item_keeps_its_context() {
    assert_found(
        "## Acceptance criteria\n- Export:\n  - has a `header`\n    - in **bold**\n  - is\n    UTF-8\n- Import works",
        &["Export: has a `header`: in **bold**", "Export: is UTF-8", "Import works"],
    );
    assert_found("- Goal: speed\n- Acceptance criteria:\n  - one\n- Owner: me", &["one"]);
}

#[test]
fn sub_headings_group_criteria_or_are_criteria() {
    assert_found(
        "## Acceptance criteria\n### API\n- one\n### Out of scope\n- no\n### CLI\n**Flags**\n- two\n### It is fast\n## Plan\n- no",
        &["API: one", "CLI: Flags: two", "It is fast"],
    );
    assert_found(
        "Acceptance criteria:\nAPI:\n- one\n\nCLI:\n- two\n\nNotes:\n- no",
        &["API: one", "CLI: two"],
    );
    assert_found(
        "Acceptance criteria:\n- one\n\nWhen offline:\n- two",
        &["one", "When offline: two"],
    );
    assert_found("**Acceptance criteria**\n- one\n\n**Rollout**\n- no", &["one"]);
}

#[test]
fn prose_tables_and_further_sections_are_not_dropped() {
    assert_found(
        "## Acceptance criteria\nGiven a cart\nThen it totals\n\n- one\n\n  in full\n\nNote: `Vec<T>` stays.\n\n\
         | In | Out |\n|-|-|\n| 1 | 2 |\n\n## Plan\nno\n\n**Done when** [it](/x) ships.",
        &[
            "Given a cart Then it totals",
            "one in full",
            "Note: `Vec<T>` stays.",
            "In = 1; Out = 2",
            "it (/x) ships.",
        ],
    );
    assert_found("Acceptance criteria: it builds\n- one", &["it builds", "one"]);
    assert_found(
        "## Acceptance criteria\n- Notes\n- Done when: idle\n- 備考 notes: 保存\n- Acceptance tests\n- Follow-up: is sent",
        &["Notes", "Done when: idle", "備考 notes: 保存", "Acceptance tests", "Follow-up: is sent"],
    );
}

#[test]
fn code_and_hidden_text_are_never_criteria() {
    assert_found(
        "```\n## Acceptance criteria\n- no\n```\n## Acceptance criteria\n<!-- - no -->\n- one\n\n```\n- no\n```\n- prints:\n  ```\n  - 3\n  ```",
        &["one", "prints:\n```\n- 3\n```"],
    );
    let only_code = criteria("Title", "    Acceptance criteria:\n    - no");
    assert_eq!(only_code.source, Source::Description);
}

#[test]
fn an_issue_form_is_read_without_its_unanswered_fields() {
    let form = |what, done| {
        format!(
            "### What\n\n{what}\n\n### Acceptance criteria\n\n{done}\n\n### Version\n\n_No response_"
        )
    };
    assert_found(&form("Slow", "- [ ] one"), &["one"]);
    let described = criteria("Title", &form("Slow", "_No response_"));
    assert_eq!(described.source, Source::Description);
    assert_eq!(described.items, ["### What\n\nSlow"]);
    assert_eq!(criteria("Title", &form("_No response_", "_No response_")).source, Source::Title);
}

#[test]
fn the_description_and_then_the_title_stand_in() {
    for body in [
        "Add a flag.\n\n- a\n- b",
        "# Parse acceptance criteria from issues\nPlease.",
        "Slow.\n\n## Acceptance criteria\n- [ ] TBD\n- [ ]",
        "**Make it fast**",
    ] {
        let found = criteria("Title", body);
        assert_eq!((found.source, found.items), (Source::Description, vec![body.to_owned()]));
    }
    for body in ["", " \r\n", "<!-- Describe it -->", "## What\n\n## Why\nN/A", "![shot](a.png)"] {
        let found = criteria(" Add\u{200B} a flag ", body);
        assert_eq!((found.source, found.items), (Source::Title, vec!["Add a flag".to_owned()]));
    }
}
