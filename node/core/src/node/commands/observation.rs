//! MONITOR, SLOWLOG and LATENCY.

use slotwise_wire::command::CommandId;

use crate::node::request::NodeHandler;

pub fn handler(id: CommandId) -> Option<NodeHandler> {
    use CommandId::*;
    Some(match id {
        LatencyDoctor => |it| it.node.delays.doctor(it.session),
        LatencyGraph => |it| it.node.delays.graph(it.session, &mut it.args),
        LatencyHistogram => |it| {
            it.node.stats.show_histograms(&mut it.args, &mut it.session.reply);
            Ok(())
        },
        LatencyHistory => |it| it.node.delays.history(it.session, &mut it.args),
        LatencyHotkeys => |it| it.node.hot_keys.show(it.session, &mut it.args, it.node.clock.now()),
        LatencyLatest => |it| it.node.delays.latest(it.session),
        LatencyReset => |it| it.node.delays.reset(it.session, &mut it.args),
        Monitor => |it| it.node.monitors.add(it.session),
        SlowlogGet => |it| it.node.slowlog.get(it.session, &mut it.args),
        SlowlogLen => |it| it.node.slowlog.count(it.session),
        SlowlogReset => |it| it.node.slowlog.reset(it.session),
        _ => return None,
    })
}
