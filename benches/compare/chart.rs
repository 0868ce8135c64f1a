//! Draws the main table's ratios as bars on a logarithmic scale.

use std::fmt::Write;

use crate::report::Comparison;

const WIDTH: f64 = 920.0;
const LEFT: f64 = 420.0;
const DECADE: f64 = 170.0;
const TOP: f64 = 58.0;
const ROW: f64 = 26.0;

pub fn draw(rows: &[Comparison]) -> String {
    let bottom = TOP + ROW * rows.len() as f64;
    let x = |ratio: f64| LEFT + DECADE * ratio.max(1.0).log10();
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {}' font-family='sans-serif' font-size='13' fill='#24292f'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='16' y='24' font-size='15' font-weight='bold'>How many times less watchcache takes than kube-apiserver</text>\n\
         <text x='16' y='42' fill='#57606a'>The server's CPU time, unless the row says otherwise. Logarithmic scale.</text>\n",
        bottom + 28.0
    );
    for tick in [1.0, 3.0, 10.0, 30.0, 100.0] {
        let (x, y) = (x(tick), bottom + 18.0);
        let _ = writeln!(
            svg,
            "<path d='M{x:.0} {TOP}V{bottom}' stroke='#d0d7de'/><text x='{x:.0}' y='{y}' text-anchor='middle' fill='#57606a'>{tick}x</text>"
        );
    }
    for (index, row) in rows.iter().enumerate() {
        let (y, end) = (TOP + ROW * index as f64 + 4.0, x(row.ratio()));
        let _ = writeln!(
            svg,
            "<text x='{}' y='{line}' text-anchor='end'>{}</text><rect x='{LEFT}' y='{y}' width='{:.0}' height='18' fill='#326ce5'/>\
             <text x='{:.0}' y='{line}'>{:.1}x</text>",
            LEFT - 10.0,
            row.name.replace('>', "&gt;"),
            end - LEFT,
            end + 6.0,
            row.ratio(),
            line = y + 14.0,
        );
    }
    svg + "</svg>\n"
}
