//! COMMANDLOG, HOTKEYS, MONITOR, SLOWLOG and LATENCY.

use slotwise_wire::command::CommandId;

use crate::node::request::NodeHandler;

pub fn handler(id: CommandId) -> Option<NodeHandler> {
    use CommandId::*;
    Some(match id {
        CommandlogGet => |it| it.node.command_log.get(it.session, &mut it.args),
        CommandlogLen | SlowlogLen => |it| it.node.command_log.count(it.session, &mut it.args),
        CommandlogReset | SlowlogReset => |it| it.node.command_log.reset(it.session, &mut it.args),
        HotkeysGet => |it| it.node.hot_keys.get(it.session),
        HotkeysReset => |it| it.node.hot_keys.reset(it.session),
        HotkeysStart => |it| {
            let owned = it.node.cluster.as_ref().map(|cluster| &cluster.shard().slots[..]);
            it.node.hot_keys.start(&mut it.node.sessions, owned, it.session, &mut it.args)
        },
        HotkeysStop => |it| it.node.hot_keys.stop(&mut it.node.sessions, it.session),
        LatencyDoctor => |it| it.node.delays.doctor(it.session),
        LatencyGraph => |it| it.node.delays.graph(it.session, &mut it.args),
        LatencyHistogram => |it| {
            it.node.stats.show_histograms(&mut it.args, &mut it.session.reply);
            Ok(())
        },
        LatencyHistory => |it| it.node.delays.history(it.session, &mut it.args),
        LatencyHotkeys => |it| it.node.hot_keys.show_recent(it.session, &mut it.args),
        LatencyLatest => |it| it.node.delays.latest(it.session),
        LatencyReset => |it| it.node.delays.reset(it.session, &mut it.args),
        Monitor => |it| it.node.monitors.add(it.session),
        SlowlogGet => |it| it.node.command_log.get_slow(it.session, &mut it.args),
        _ => return None,
    })
}
