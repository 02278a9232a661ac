//! From the encoder's frames to tokens. Only a few numbers for each step of a transducer leave the device.

use earrow_kernels::{Activation, Quantization};

use crate::error::{Error, Result};
use crate::models::asr::parakeet::config::{Config, Head, Tdt};
use crate::nn::Weight;
use crate::nn::graph::Dim::{Fixed, Named};
use crate::nn::graph::{Layers, Type, Value};

/// Ends the encoder's graph. A CTC head gives the log probabilities of each frame's tokens. For a
/// transducer, the output is the frames of all clips, as rows of the joint network's width.
pub fn describe<'g>(config: &Config, root: &Layers<'g>, frames: Value<'g>) -> Result<()> {
    let (root, width) = (root.quantized(Quantization::A14W8), config.encoder.hidden_size);
    match &config.head {
        Head::Ctc { .. } => {
            let head = root.at("ctc_head");
            let logits = head.expect(&[config.vocab_size, width, 1])?.pointwise(frames, 3)?;
            root.graph().output(Type::F32, logits.cast(Type::F32).apply("LogSoftmax"));
        }
        Head::Tdt(Tdt { decoder_hidden_size: joint, .. }) => {
            let rows = root.at("encoder_projector").expect(&[*joint, width])?.linear(frames)?;
            root.graph().output(root.float(), rows.reshape(&[-1, *joint as i64]));
        }
    }
    Ok(())
}

/// One step of a transducer, for several clips.
///
/// | Inputs | Outputs |
/// |---|---|
/// | The encoder's rows; the row that each clip is at | Each clip's state as it came in, and then each clip's state after its token |
/// | The last step's states; which of those is each clip's | The best log probability of each clip, and its token |
/// | Each clip's latest token, which its state has not had yet | Which duration is best for each clip |
///
/// So a clip that meets the blank takes its old state and token again, and the graph has no branch.
pub fn step(config: &Tdt, vocab_size: usize, root: &Layers<'_>) -> Result<()> {
    let (g, width) = (root.graph(), config.decoder_hidden_size);
    let each = || g.input(Type::I64, &[Named("clips")]);
    let frames = g.input(root.float(), &[Named("rows"), Fixed(width)]).gather(0, each());
    let old = g.input(Type::F32, &[Named("states"), Fixed(config.state_width())]).gather(0, each());
    let mut x = root.at("decoder.embedding").table([vocab_size, width])?.gather(0, each());

    let (lstm, mut new) = (root.at("decoder.lstm"), Vec::new());
    let part = |n: usize| old.slice(1, (n * width) as i64, ((n + 1) * width) as i64);
    for layer in 0..config.num_decoder_layers {
        let product = |name: &str, x| {
            let shape = vec![4 * width, width];
            let values = lstm.values(&format!("weight_{name}_l{layer}"), &shape)?;
            let bias = lstm.values(&format!("bias_{name}_l{layer}"), &shape[..1])?;
            Ok::<_, Error>(lstm.affine(x, Weight { shape, values }, Some(bias)))
        };
        let gates = product("ih", x)? + product("hh", part(2 * layer).cast(root.float()))?;
        let [input, forget, candidate, output] = gates.cast(Type::F32).split();
        let [input, forget, output] = [input, forget, output].map(|gate| gate.apply("Sigmoid"));
        let cell = forget * part(2 * layer + 1) + input * candidate.apply("Tanh");
        let hidden = output * cell.apply("Tanh");
        new.extend([hidden, cell]);
        x = hidden.cast(root.float());
    }
    g.output(Type::F32, g.concat(&[old, g.concat(&new, 1)], 0));

    let joint =
        (frames + root.at("decoder.decoder_projector").linear(x)?).activate(Activation::Relu);
    let head = root.at("joint.head");
    let scores = head.expect(&[vocab_size + config.durations.len(), width])?.linear(joint)?;
    let scores = scores.cast(Type::F32);
    let logprobs = scores.slice(1, 0, vocab_size as i64).apply("LogSoftmax");
    let [logprob, token] = g.ops("TopK", &[logprobs, g.ints(&[1])], &[]);
    g.output(Type::F32, logprob);
    g.output(Type::I64, token);
    let [_, duration] =
        g.ops("TopK", &[scores.slice(1, vocab_size as i64, i64::MAX), g.ints(&[1])], &[]);
    g.output(Type::I64, duration);
    Ok(())
}
