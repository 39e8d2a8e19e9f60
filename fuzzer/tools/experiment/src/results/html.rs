//! `results.html`: one file, with no script and nothing to fetch.

use spanfuzz_observation::text::Markup;

use super::tables::Table;
use super::{Results, chart};

const STYLE: &str = "\
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #8886 }
h3 { margin-bottom: 0 }
h3 + p { margin-top: 0; opacity: .75 }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; text-align: left; border-bottom: 1px solid #8884 }
svg { width: 100%; font-size: 13px }
svg text { fill: currentColor }
svg:has(g:hover) g:not(:hover) { opacity: .15 }";

pub fn page(results: &Results) -> String {
    let title = Markup(&results.title);
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>\n{STYLE}\n</style>\n<h1>{title}</h1>\n"
    );
    for target in &results.targets {
        page += &format!("<h2>{}</h2>\n", Markup(&target.heading()));
        page.extend(chart::coverage(target));
        page.extend(target.tables().map(|it| table(&it)));
    }
    page += "<h2>Method</h2>\n";
    page.extend(results.method().iter().map(|text| format!("<p>{}</p>\n", Markup(text))));
    page + "</html>\n"
}

fn table(Table { title, legend, rows }: &Table) -> String {
    let rows = rows.iter().enumerate().map(|(number, row)| {
        let tag = if number == 0 { "th" } else { "td" };
        format!(
            "<tr>{}</tr>\n",
            row.iter().map(|cell| format!("<{tag}>{}</{tag}>", Markup(cell))).collect::<String>()
        )
    });
    format!(
        "<h3>{title}</h3>\n<p>{}</p>\n<div><table>\n{}</table></div>\n",
        Markup(legend),
        rows.collect::<String>()
    )
}
