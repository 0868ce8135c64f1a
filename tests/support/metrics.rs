//! Reads values out of Prometheus' text format.

/// One scrape of a `/metrics` page, as text.
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series called `name` that have all of `labels`; `None` if there are none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let has = |series: &str, (label, value): &(&str, &str)| {
            ['{', ',']
                .iter()
                .any(|before| series.contains(&format!("{before}{label}={value:?}")))
        };
        self.0
            .lines()
            .filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '))
            .filter(|(series, _)| series.is_empty() || series.starts_with('{'))
            .filter(|(series, _)| labels.iter().all(|label| has(series, label)))
            .map(|(_, value)| value.parse::<f64>().expect("a sample's value is a number"))
            .reduce(|sum, value| sum + value)
    }
}
