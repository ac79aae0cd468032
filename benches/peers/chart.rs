//! The results as an SVG bar chart.

const ROW: u32 = 44;
/// Where the bars begin, and how long the slower side's is.
const LEFT: u32 = 370;
const LONGEST: f64 = 270.0;

/// Draws the rows of a page that hold a race's result, each scaled to its slower side.
pub fn draw(page: &[&str]) -> String {
    let mut shapes = Vec::new();
    let mut top = 12;
    for line in page {
        let cells: Vec<&str> =
            line.trim_start_matches("| ").trim_end_matches(" |").split(" | ").collect();
        let [work, ours, peer, theirs, speedup] = cells[..] else { continue };
        let Ok(speedup) = speedup.parse::<f64>() else { continue };
        let plain = |markdown: &str| markdown.replace(['`', '\\'], "");
        shapes.push(format!(r#"<text x="10" y="{}">{}</text>"#, top + 20, plain(work)));
        let bars = [
            (top, ours, speedup.recip(), "bundle", "#0068b5"),
            (top + 17, theirs, speedup, peer, "#aab"),
        ];
        for (y, time, share, name, colour) in bars {
            let width = LONGEST * share.min(1.0);
            let (x, baseline, name) = (f64::from(LEFT + 6) + width, y + 12, plain(name));
            shapes.push(format!(
                r#"<rect x="{LEFT}" y="{y}" width="{width:.1}" height="15" fill="{colour}"/><text x="{x:.1}" y="{baseline}">{name}, {time}</text>"#
            ));
        }
        top += ROW;
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="960" height="{top}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
{}
</svg>
"#,
        shapes.join("\n")
    )
}
