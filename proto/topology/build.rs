//! Generates the messages with a protobuf compiler written in Rust, so no `protoc` is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../schema");
    let messages = || tonic_prost_build::configure().build_client(false).build_server(false);
    messages()
        .extern_path(".slotwise.topology.v1", "crate")
        .type_attribute(".slotwise.control.v1.ClientName", "#[derive(PartialOrd, Ord)]")
        .compile_fds(protox::compile(["control.proto"], ["../schema"])?)?;

    let ordered = ["NodeId", "Process", "Position", "SlotRange"];
    let builder = messages().extern_path(".slotwise.topology.v1.Users", "crate::Users");
    let builder = ordered.iter().fold(builder, |builder, name| {
        let path = format!(".slotwise.topology.v1.{name}");
        builder.type_attribute(path, "#[derive(PartialOrd, Ord)]")
    });
    Ok(builder.compile_fds(protox::compile(["topology.proto"], ["../schema"])?)?)
}
