//! A PodDisruptionBudget's empty selector chose no pod in v1beta1, and chooses every pod in v1.
//! Each version says the other's meaning with a requirement on a label that no pod has.

use crate::codec::draft::Draft;

const MARKER: &str = "pdb.kubernetes.io/deprecated-v1beta1-empty-selector-match";
const EXPRESSIONS: &str = "selector.matchExpressions";

pub fn selector_to_v1(old: &Draft<'_>, new: &mut Draft<'_>, _: u32) -> Result<(), &'static str> {
    if old.is_set("selector") && !old.is_set("selector.matchLabels") && !old.is_set(EXPRESSIONS) {
        new.set(
            EXPRESSIONS,
            &format!(r#"[{{"key":"{MARKER}","operator":"Exists"}}]"#),
        );
    } else {
        drop_marker(new);
    }
    Ok(())
}

/// In v1, the marker stays only where it is the whole selector, and chooses no pod.
pub fn drop_stray_marker(spec: &mut Draft<'_>) {
    let is_alone = match &spec.items(EXPRESSIONS)[..] {
        [only] => only.text("operator") == b"Exists" && !only.is_set("values"),
        _ => false,
    };
    if !is_alone || spec.is_set("selector.matchLabels") {
        drop_marker(spec);
    }
}

fn drop_marker(spec: &mut Draft<'_>) {
    let before = spec.clone();
    let mut others = before.items(EXPRESSIONS);
    others.retain(|expression| expression.text("key") != MARKER.as_bytes());
    spec.put(EXPRESSIONS, others.iter().map(Draft::bytes));
}
