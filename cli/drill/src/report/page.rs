//! The report as one HTML page, with no script and nothing to fetch.

use html_escape::encode_safe;

use super::chart::{Measure, chart, colour};
use super::text::{CLIENT_COLUMNS, SHARD_COLUMNS, TIMELINE_COLUMNS};
use super::{Evidence, Outcome, Report, ShardReport};

const PASS_MARK: &str = "A drill writes to every shard while it injects its faults, and then reads \
    everything back. It passes if the cluster recovers by itself, no shard ever has two writers, no \
    write is applied twice, and none is lost but those that the cluster's durability puts at risk.";

/// For each of [`SHARD_COLUMNS`] after the first.
const MEANINGS: [&str; SHARD_COLUMNS.len() - 1] = [
    "The longest time between two acknowledged writes. Even a shard without a fault has some.",
    "Writes that the cluster confirmed.",
    "Confirmed writes that were missing at the end.",
    "Writes that were applied twice.",
    "Writes that got no answer, and how many of those were applied. Either is allowed.",
    "Whether two nodes confirmed writes at the same time.",
    "Whether one server could have given all the answers. A lost write makes this a no.",
];

const CLIENTS_MEANING: &str = "Each row is one kind of client. It has followed once it writes to the \
    new primary, counted from the fault. Redirections and errors are those that nodes sent it. The \
    drill does not check the application's own writes.";

const TIMELINE_MEANING: &str = "A primary's silence counts from its last heartbeat, which was before \
    the fault. An epoch numbers a primary's term, and an offset is a place in its stream of writes.";

impl Report {
    pub fn page(&self, evidence: &Evidence) -> String {
        let [scenario, provenance, setting, verdict] =
            [self.subject.scenario.clone(), self.provenance(), self.setting(), self.verdict()]
                .map(|it| encode_safe(&it).into_owned());
        let [throughput, latency] = [Measure::Throughput, Measure::Latency]
            .map(|it| chart(self, evidence, it).unwrap_or_default());
        let shard = |&ShardReport { shard, .. }: &ShardReport| {
            format!("<span style='--colour:{}'>shard {shard}</span>", colour(shard))
        };
        let marks = ["fault", "detection", "promotion", "heal"]
            .map(|it| format!("<span class='mark {it}'>{it}</span>"));
        let loss = (self.writes.lost > 0)
            .then(|| "<span class='loss'>acknowledged, then lost</span>".into());
        let legend: String = self.shards.iter().map(shard).chain(marks).chain(loss).collect();
        let shards = table(SHARD_COLUMNS, self.shard_rows());
        let clients = self.clients.as_ref().map_or(String::new(), |_| {
            let advice = self.advice().into_iter().map(|it| format!("<p>{}</p>", encode_safe(&it)));
            let rows = table(CLIENT_COLUMNS, self.client_rows());
            format!(
                "<h2>The application</h2>{rows}<p class='setting'>{CLIENTS_MEANING}</p>{}",
                String::from_iter(advice)
            )
        });
        let timeline = table(TIMELINE_COLUMNS, self.timeline_rows());
        let meaning = |(term, meaning)| format!("<dt>{term}</dt><dd>{meaning}</dd>");
        let meanings: String = SHARD_COLUMNS[1..].iter().zip(MEANINGS).map(meaning).collect();
        let limit = self.subject.within_ms.map_or(String::new(), |ms| {
            format!(" This one also had to get writes going again within {ms} ms.")
        });
        let style = include_str!("page.css");
        let outcome = match self.outcome() {
            Outcome::Passed => "passed",
            Outcome::PassedWithLosses => "lossy",
            Outcome::Failed | Outcome::MeasuredLosses => "failed",
            Outcome::Measured => "measured",
        };
        format!(
            "<!doctype html><html lang='en'><meta charset='utf-8'>\
             <meta name='viewport' content='width=device-width,initial-scale=1'>\
             <title>Drill {scenario}</title><style>{style}</style>\
             <main><h1>Drill {scenario}</h1><p>{provenance}</p><p class='setting'>{setting}</p>\
             <p class='verdict {outcome}'>{verdict}</p><p class='setting'>{PASS_MARK}{limit}</p>\
             <h2>What it cost</h2>{shards}<dl>{meanings}</dl>{clients}\
             <h2>Acknowledged writes per second</h2>{throughput}<p class='legend'>{legend}</p>\
             <h2>Slowest acknowledgement, in milliseconds</h2>{latency}\
             <p class='setting'>A gap in a line is a time in which no write was acknowledged. \
             A write that got no answer is not drawn, so an outage shows as a gap, not as a peak.</p>\
             <h2>Timeline, from the first fault</h2>{timeline}\
             <p class='setting'>{TIMELINE_MEANING}</p></main></html>\n"
        )
    }
}

fn table<const N: usize>(header: [&str; N], rows: Vec<[String; N]>) -> String {
    // On a narrow screen each cell stands under its own heading.
    let cell = |(name, text): (&str, String)| {
        format!("<td data-name='{name}'>{}</td>", encode_safe(text.trim()))
    };
    let row =
        |cells| format!("<tr>{}</tr>", String::from_iter(header.into_iter().zip(cells).map(cell)));
    let head = header.map(|name| format!("<th>{name}</th>")).concat();
    format!(
        "<table><thead><tr>{head}</tr></thead>{}</table>",
        String::from_iter(rows.into_iter().map(row))
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::{self, Kind, ListHistory, Operation};
    use crate::report::Subject;
    use crate::timeline::{Entry, Step};

    #[test]
    fn both_charts_mark_when_the_lost_writes_were_acknowledged() {
        let page = |stored: &[u64]| {
            let write = |(id, replied_us)| Operation {
                id,
                client: 0,
                pinned: false,
                node: "a".into(),
                kind: Kind::Write,
                sent_us: replied_us - 1,
                outcome: history::Outcome::Acknowledged { replied_us, length: id + 1 },
            };
            let operations = (0..).zip([100_000, 500_000, 510_000]).map(write).collect();
            let list = ListHistory { operations, stored: stored.into(), ..ListHistory::default() };
            let evidence =
                Evidence { lists: vec![list], span: 0..1_000_000, ..Evidence::default() };
            Report::new(Subject::default(), &evidence).page(&evidence)
        };
        assert_eq!(page(&[0]).matches("<path class='loss' d='M50.00 10H51.00V").count(), 2);
        assert!(!page(&[0, 1, 2]).contains("class='loss'"));
    }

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
