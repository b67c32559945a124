//! `slotwise compare`

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use slotwise_transfer::Progress;
use slotwise_transfer::compare::{Comparison, Difference, Kind, Outcome};

use super::locate;
use super::progress::{Report, remark};
use super::remote::{Remote, RemoteOptions};
use crate::access::Access;
use crate::output::{say, table};

/// As for the doctor, 1 says "could not look".
const DIFFERENT: i32 = 3;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  slotwise compare old-redis:6379")]
pub struct Arguments {
    /// The other server, or any node of the other cluster
    #[arg(value_name = "HOST:PORT|URL")]
    other: String,
    /// How long a key that differs has to come to agree, as one side may be following the other
    #[arg(long, default_value = "3s", value_parser = humantime::parse_duration, value_name = "TIME")]
    settle: Duration,
    /// Compare only this database of the other side
    #[arg(long, value_name = "N")]
    db: Option<u64>,
    /// The cluster's database that --db is compared with
    #[arg(long, requires = "db", default_value_t = 0, value_name = "N")]
    into_db: u64,
    #[command(flatten)]
    remote: RemoteOptions,
    #[command(flatten)]
    access: Access,
}

pub fn run(Arguments { other, settle, db, into_db, remote, access }: Arguments) -> Result<()> {
    let (Remote { location: there, database, .. }, here) =
        (remote.locate(&other, db)?, locate(&access.cluster)?);
    let databases = database.map(|there| [into_db, there]);
    let comparison = Comparison { here, there, databases, patience: settle };
    let report = Report::new("Compared", access.json, Progress::new(remark));
    let Outcome { keys, different, changing, differences } =
        report.during(|progress| comparison.run(progress))?;
    let name = |difference: &Difference| difference.key.escape_ascii().to_string();
    if access.json {
        let listed = differences
            .iter()
            .map(|it| json!({ "db": it.database, "key": name(it), "kind": it.kind }));
        let listed = Vec::from_iter(listed);
        say(
            json!({ "keys": keys, "different": different, "changing": changing, "differences": listed }),
        );
    } else {
        let [here, there] = [&comparison.here, &comparison.there].map(|it| &it.address);
        let describe = |kind| match kind {
            Kind::OnlyHere => format!("only in {here}"),
            Kind::OnlyThere => format!("only in {there}"),
            Kind::Type => "another type".into(),
            Kind::Value => "another value".into(),
            Kind::Digits => "other last digits in a float".into(),
            Kind::Deadline => "another deadline".into(),
        };
        if different > 0 {
            let rows =
                differences.iter().map(|it| [it.database.to_string(), name(it), describe(it.kind)]);
            table(["DB", "KEY", "DIFFERENCE"], rows);
        }
        say(match different {
            0 => format!("Equal: {keys} keys."),
            _ => format!("{different} keys differ; {here} has {keys}."),
        });
        if changing > 0 {
            say(format!("{changing} kept changing on both sides, and could not be checked."));
        }
    }
    if different > 0 {
        std::process::exit(DIFFERENT);
    }
    Ok(())
}
