//! Requests that one thread has parsed for another.

use smallvec::SmallVec;

use super::{Argv, Parsed, RequestParser};

/// No setting of `proto-max-bulk-len` is lower.
const LONGEST_ARGUMENT: usize = 1 << 20;

/// Where the words are, of the whole requests at the start of some input. It means something only
/// if a request does start there. Anything unusual ends it, and is left to a [`RequestParser`].
#[derive(Default)]
pub struct Outline(
    /// For each request the number of its words, and then the start and end of each.
    SmallVec<[u32; 12]>,
);

/// The requests of an [`Outline`] that have yet to be taken.
#[derive(Clone, Copy, Default)]
pub struct Outlined<'a>(&'a [u32]);

impl Outline {
    pub fn of(input: &[u8]) -> Outline {
        let input = &input[..input.len().min(LONGEST_ARGUMENT)];
        let (mut parser, mut argv) = (RequestParser::new(LONGEST_ARGUMENT), Argv::new());
        let (mut outline, mut used) = (Outline::default(), 0);
        while let Ok(Parsed::Request { len }) = parser.parse(&input[used..], &mut argv)
            && !argv.is_empty()
        {
            outline.0.push(argv.len() as u32);
            for word in argv.drain(..) {
                let start = word.as_ptr().addr() - input.as_ptr().addr();
                outline.0.extend_from_slice(&[start as u32, (start + word.len()) as u32]);
            }
            used += len;
        }
        outline
    }

    pub fn requests(&self) -> Outlined<'_> {
        Outlined(&self.0)
    }
}

impl Outlined<'_> {
    /// Appends the words of the next request of `input`, and returns where it ends.
    #[inline]
    pub fn take<'a>(&mut self, input: &'a [u8], argv: &mut Argv<'a>) -> Option<usize> {
        let count = *self.0.split_off_first()? as usize;
        let (words, _) = self.0.split_off(..2 * count)?.as_chunks();
        words.iter().for_each(|&[start, end]| argv.push(&input[start as usize..end as usize]));
        words.last().map(|&[_, end]| end as usize + "\r\n".len())
    }
}

#[test]
fn an_outline_has_the_whole_requests_before_anything_unusual() {
    let whole = b"*2\r\n$3\r\nGET\r\n$0\r\n\r\n*1\r\n$4\r\nPING\r\n";
    for rest in ["", "*1\r\n$4\r\nPI", "PING\r\n", "*0\r\n*1\r\n$1\r\na\r\n", "*1\r\n:1\r\n"] {
        let input = [whole, rest.as_bytes()].concat();
        let (outline, mut argv) = (Outline::of(&input), Argv::new());
        let mut requests = outline.requests();
        let ends = Vec::from_iter(std::iter::from_fn(|| requests.take(&input, &mut argv)));
        assert_eq!(
            (&ends[..], &argv[..]),
            (&[19, whole.len()][..], &[&b"GET"[..], b"", b"PING"][..])
        );
    }
}
