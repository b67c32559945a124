use fastrand::Rng;

use super::*;

fn collect(list: &Quicklist, index: usize, from: End) -> Vec<Vec<u8>> {
    let mut texts = Vec::new();
    list.walk(index, from, |element| {
        texts.push(element.text().to_vec());
        ControlFlow::Continue(())
    });
    texts
}

fn assert_matches(list: &Quicklist, model: &[Vec<u8>], shape: Shape, rng: &mut Rng) {
    assert_eq!(list.len(), model.len());
    for (position, node) in list.nodes.iter().enumerate() {
        assert!(node.len() == 1 || node.len() > 1 && shape.fits(node.len(), node.serialized_len()));
        let depth = position.min(list.nodes.len() - 1 - position);
        let is_inner = shape.compress_depth > 0 && depth >= shape.compress_depth;
        assert!(is_inner || !node.is_compressed());
        assert!(!is_inner || node.is_compressed() || node.serialized_len() < 200);
    }
    if !model.is_empty() {
        let index = rng.usize(..model.len());
        assert_eq!(collect(list, index, End::Front), model[index..]);
        assert!(collect(list, index, End::Back).iter().eq(model[..=index].iter().rev()));
    }
}

#[test]
fn behaves_like_a_vector_and_leaves_clones_alone() {
    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        let node_size = [1, 3, 8, -1][seed as usize % 4];
        let shape = Shape { node_size, compress_depth: seed as usize % 3 };
        let (mut list, mut model) = (Quicklist::new(), Vec::<Vec<u8>>::new());
        let mut frozen = (list.clone(), model.clone());
        for step in 0..200 {
            let text = vec![rng.u8(b'1'..b'5'); rng.choice([1, 2, 300, 300, 900, 5000]).unwrap()];
            let element = Element::from(&text[..]);
            let anywhere = rng.usize(..=model.len());
            let index = rng.choice([0, model.len(), anywhere]).unwrap();
            match rng.u8(..12) {
                0 | 1 if index < model.len() => {
                    list.replace(index, element, shape);
                    model[index] = text;
                }
                2 => {
                    let indexes = index.saturating_sub(2)..model.len().min(index + rng.usize(..9));
                    list.remove(indexes.clone(), shape);
                    model.drain(indexes);
                }
                3 => {
                    let from = rng.choice([End::Front, End::Back]).unwrap();
                    let removed = list.remove_equal(element, 2, from, shape);
                    let before = model.len();
                    for _ in 0..2 {
                        let found = match from {
                            End::Front => model.iter().position(|other| *other == text),
                            End::Back => model.iter().rposition(|other| *other == text),
                        };
                        found.map(|index| model.remove(index));
                    }
                    assert_eq!(removed, before - model.len());
                }
                _ => {
                    list.insert(index, element, shape);
                    model.insert(index, text);
                }
            }
            assert_matches(&list, &model, shape, &mut rng);
            if step % 20 == 0 {
                assert_matches(&frozen.0, &frozen.1, shape, &mut rng);
                frozen = (list.clone(), model.clone());
            }
        }
        while !list.free_step() {}
        assert!(list.is_empty());
    }
}
