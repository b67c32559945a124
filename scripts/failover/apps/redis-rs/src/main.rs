//! The redis crate's asynchronous cluster connection, with a task for each request. It only
//! increments.

use std::collections::HashMap;
use std::error::Error;
use std::time::{Duration, UNIX_EPOCH};
use std::{env, io};

use redis::AsyncTypedCommands;
use redis::cluster::ClusterClient;
use redis::io::tcp::TcpSettings;
use tokio::runtime::Runtime;

/// Times in `settings` are in milliseconds.
fn client(port: &str, settings: &str) -> Result<ClusterClient, Box<dyn Error>> {
    let mut builder = ClusterClient::builder([format!("redis://127.0.0.1:{port}")]);
    for (name, value) in serde_json::from_str::<HashMap<String, u64>>(settings)? {
        let time = Duration::from_millis(value);
        builder = match name.as_str() {
            "connection_timeout" => builder.connection_timeout(time),
            "response_timeout" => builder.response_timeout(time),
            "overall_response_timeout" => builder.overall_response_timeout(Some(time)),
            "min_retry_wait" => builder.min_retry_wait(value),
            "max_retry_wait" => builder.max_retry_wait(value),
            "user_timeout" => builder.tcp_settings(TcpSettings::default().set_user_timeout(time)),
            _ => return Err(format!("unknown setting {name}").into()),
        };
    }
    Ok(builder.build()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().collect();
    let runtime = Runtime::new()?;
    let client = client(&arguments[1], &arguments[2])?;
    let connection = runtime.block_on(client.get_async_connection())?;
    println!("ready");
    for line in io::stdin().lines() {
        let (line, mut connection) = (line?, connection.clone());
        runtime.spawn(async move {
            let words: Vec<&str> = line.split(' ').collect();
            let result = match connection.incr(words[2], 1).await {
                Ok(reply) => reply.to_string(),
                Err(error) => error.to_string().replace('\n', " "),
            };
            let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
            println!("{} {now} {result}", words[0]);
        });
    }
    Ok(())
}
