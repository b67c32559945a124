//! The report as one HTML page, with no script and nothing to fetch.

use html_escape::encode_safe;

use super::chart::{COLOURS, Measure, chart};
use super::text::{CLIENT_COLUMNS, SHARD_COLUMNS, TIMELINE_COLUMNS};
use super::{Evidence, Report, ShardReport};

impl Report {
    pub fn page(&self, evidence: &Evidence) -> String {
        let [scenario, setting, verdict] =
            [self.subject.scenario.clone(), self.setting(), self.verdict()]
                .map(|it| encode_safe(&it).into_owned());
        let [throughput, latency] = [Measure::Throughput, Measure::Latency]
            .map(|it| chart(self, evidence, it).unwrap_or_default());
        let shard = |&ShardReport { shard, .. }: &ShardReport| {
            format!("<span class='shard{}'>shard {shard}</span>", shard % COLOURS)
        };
        let marks = ["fault", "detection", "promotion", "heal"]
            .map(|it| format!("<span class='mark {it}'>{it}</span>"));
        let legend: String = self.shards.iter().map(shard).chain(marks).collect();
        let shards = table(SHARD_COLUMNS, self.shard_rows());
        let clients = self.clients.as_ref().map_or(String::new(), |_| {
            let advice = self.advice().into_iter().map(|it| format!("<p>{}</p>", encode_safe(&it)));
            let rows = table(CLIENT_COLUMNS, self.client_rows());
            format!("<h2>The application</h2>{rows}{}", String::from_iter(advice))
        });
        let timeline = table(TIMELINE_COLUMNS, self.timeline_rows());
        let (style, outcome) =
            (include_str!("page.css"), if self.passed { "passed" } else { "failed" });
        format!(
            "<!doctype html><html lang='en'><meta charset='utf-8'>\
             <meta name='viewport' content='width=device-width,initial-scale=1'>\
             <title>Drill {scenario}</title><style>{style}</style>\
             <h1>Drill {scenario}</h1><p class='setting'>{setting}</p>\
             <p class='verdict {outcome}'>{verdict}</p>{shards}{clients}\
             <h2>Acknowledged writes per second</h2>{throughput}<p class='legend'>{legend}</p>\
             <h2>Slowest acknowledgement, in milliseconds</h2>{latency}\
             <h2>Timeline</h2>{timeline}</html>\n"
        )
    }
}

fn table<const N: usize>(header: [&str; N], rows: Vec<[String; N]>) -> String {
    let row = |tag: &str, cells: [String; N]| {
        let cells = cells.map(|cell| format!("<{tag}>{}</{tag}>", encode_safe(cell.trim())));
        format!("<tr>{}</tr>", cells.concat())
    };
    let body: String = rows.into_iter().map(|cells| row("td", cells)).collect();
    format!("<div class='wide'><table>{}{body}</table></div>", row("th", header.map(String::from)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Subject;
    use crate::timeline::{Entry, Step};

    #[test]
    fn markup_in_a_name_stays_text() {
        let name = "</title><script>alert('x')</script>\n\"";
        let entry = Entry { at: 0, step: Step::Fault, shard: None, text: name.into() };
        let evidence =
            Evidence { timeline: vec![entry], failures: vec![name.into()], ..Evidence::default() };
        let subject = Subject { cluster: Some(name.into()), ..Subject::default() };
        let page = Report::new(subject, &evidence).page(&evidence);
        assert!(!page.contains("<script"));
        assert_eq!(page.matches("&lt;script&gt;").count(), 5);
    }
}
