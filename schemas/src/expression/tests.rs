use serde_json::json;

use super::*;
use crate::reader::read;

fn render(template: serde_json::Value, budget: Budget) -> Result<String, Halt> {
    let template = read(&Raw::of(&template), |node| Template::read(&node, &mut Needs::default())).unwrap();
    let variables =
        json!({"input": {"n": 2, "text": "{{ 6 * 7 }}", "list": [true, null], "at": "2027-01-31T23:30:00Z"}});
    let context = Context { variables: Raw::of(&variables).decode().unwrap(), budget };
    template.render(&context).map(|raw| raw.text().to_owned())
}

fn failure(template: &str) -> Failure {
    render(json!({"a": template}), Budget::Full).unwrap_err().into_failure()
}

#[test]
fn one_expression_keeps_its_type_and_anything_else_is_text() {
    for (template, want) in [
        ("{{ input.n + 1 }}", "3"),
        ("{{ input.n / 4 }}\n", "0.5"),
        ("{{ {'a': {'b': input.n}} }}", r#"{"a":{"b":2}}"#),
        ("{{ input.n }}{{ input.n }}", r#""22""#),
        ("{{ input.n }} and {{ input.list }}\n", r#""2 and [true,null]\n""#),
        ("{{ 'x' if input.n > 5 }}!", r#""!""#),
        ("{{ input.text }}", r#""{{ 6 * 7 }}""#),
        ("colour {#fff}", r#""colour {#fff}""#),
        ("{{ input.at | date_add('1h') | date_format('%F %H:%M', 'Asia/Tokyo') }}", r#""2027-02-01 09:30""#),
    ] {
        assert_eq!(render(json!(template), Budget::Small).as_deref(), Ok(want), "{template}");
    }
}

#[test]
fn an_undefined_value_is_an_error_that_names_its_place() {
    for template in ["{{ input.nope }}", "see {{ input.nope }}", "{{ [input.nope] }}", "{{ 1 if input.nope else 2 }}"] {
        let message = failure(template).message;
        assert!(message.starts_with("/a: undefined value") && message.contains("input.nope"), "{message}");
    }
}

#[test]
fn work_past_the_small_budget_is_put_off_and_past_the_full_one_fails() {
    let long = json!("{{ range(20000) | sum }}");
    assert_eq!(render(long.clone(), Budget::Small), Err(Halt::OverBudget));
    assert_eq!(render(long, Budget::Full).as_deref(), Ok("199990000"));
    assert_eq!(failure("{{ 'x' * 90000000 }}").code, "output_too_large");
    let endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    assert!(failure(endless).message.contains("too much time or memory"));
}

#[test]
fn products_are_not_worked_out_while_compiling_and_keep_their_meaning() {
    // Either would take hours to compare.
    let compared = vec!["[1] * 9999999 == 9999999*([1])"; 16].join(" and ");
    for template in [format!("{{{{ {compared} }}}}"), format!("é {{% if {compared} %}}{{% endif %}}").repeat(20)] {
        let mut needs = Needs::default();
        read(&Raw::of(&vec![template; 100]), |node| Template::read(&node, &mut needs)).unwrap();
        assert!(needs.is_bulky());
    }
    for (template, want) in [
        ("{{ [0] * 2 + 1*[7] }}", "[0,0,7]"),
        ("{{ (7 // 2 * 3 % 5, 2 * 3 ** 2, 1.5 * -2, 'a*(' * 2) }}", r#"[4,18,-3.0,"a*(a*("]"#),
        ("é * (2) {{ range(*[1, 3]) | sum * 2 }}", r#""é * (2) 6""#),
    ] {
        assert_eq!(render(json!(template), Budget::Small).as_deref(), Ok(want), "{template}");
    }
}
