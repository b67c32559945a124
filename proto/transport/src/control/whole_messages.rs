//! Memory for a gRPC request follows the bytes that have arrived.
//!
//! tonic reserves room for a message as soon as it reads the length in its header. So a message is
//! handed to tonic only once it is complete.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hyper::Request;
use hyper::body::{Bytes, Frame};
use tonic::Status;
use tonic::body::Body;

/// A compression flag, and the length as a big-endian `u32`.
const HEADER_LEN: usize = 5;

fn longest_message(route: &str) -> usize {
    match route.strip_prefix("/slotwise.control.v1.") {
        // These carry users' values.
        Some("Node/Migrate" | "Node/Relay") => 1 << 30,
        // A proposal must still fit in the Raft message that copies it.
        Some("Coordinator/Propose" | "Coordinator/ProposeEach") => 3 << 20,
        _ => 4 << 20,
    }
}

pub(super) fn wrap(request: Request<Body>) -> Request<Body> {
    let limit = longest_message(request.uri().path());
    request.map(|inner| Body::new(WholeMessages { inner, limit, received: Vec::new() }))
}

struct WholeMessages {
    inner: Body,
    limit: usize,
    /// Starts with the header of a message.
    received: Vec<u8>,
}

impl WholeMessages {
    /// The length of the complete messages that have been received.
    fn complete_len(&self) -> Result<usize, Status> {
        let (mut rest, limit) = (&self.received[..], self.limit);
        while let Some(([_, len @ ..], body)) = rest.split_first_chunk::<HEADER_LEN>() {
            let len = u32::from_be_bytes(*len) as usize;
            if len > limit {
                let problem = format!("a message of {len} bytes is past the limit of {limit}");
                return Err(Status::out_of_range(problem));
            }
            let Some(next) = body.get(len..) else { break };
            rest = next;
        }
        Ok(self.received.len() - rest.len())
    }
}

impl hyper::body::Body for WholeMessages {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        loop {
            let frame = ready!(Pin::new(&mut self.inner).poll_frame(cx)).transpose()?;
            let Some(data) = frame.as_ref().and_then(Frame::data_ref) else {
                return Poll::Ready(match self.received.is_empty() {
                    true => frame.map(Ok),
                    false => Some(Err(Status::internal("the request ends within a message"))),
                });
            };
            self.received.extend_from_slice(data);
            if let len @ 1.. = self.complete_len()? {
                let rest = self.received.split_off(len);
                let messages = std::mem::replace(&mut self.received, rest);
                return Poll::Ready(Some(Ok(Frame::data(messages.into()))));
            }
        }
    }
}

#[test]
fn a_message_is_complete_only_with_its_last_byte() {
    let stream = b"\0\0\0\0\x02ab\0\0\0\0\0\0\0\0\0\x01c";
    let complete_len = |len: usize, limit| {
        let received = stream[..len].to_vec();
        WholeMessages { inner: Body::empty(), limit, received }.complete_len().ok()
    };
    assert_eq!(
        [4, 6, 7, 11, 12, 17, 18].map(|len| complete_len(len, 2).unwrap()),
        [0, 0, 7, 7, 12, 12, 18]
    );
    assert_eq!(complete_len(HEADER_LEN, 1), None);
}
