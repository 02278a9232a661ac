//! Running a graph, on the CPU or a GPU, with its inputs and outputs bound to where they are.

use std::ffi::CString;
use std::path::Path;
use std::ptr;

use ort::ep::cuda::{AttentionBackend, ConvAlgorithmSearch};
use ort::ep::{ArenaExtendStrategy, CPU, CUDA};
use ort::memory::{AllocationDevice, Allocator, AllocatorType, MemoryInfo, MemoryType};
use ort::session::builder::SessionBuilder;
use ort::value::Outlet;
use ort::{AsPointer, sys};
use parking_lot::Mutex;

use super::environment::Runtime;
use super::library::Build;
use super::operators::{domain, kernels};
use super::tensor::{Buffer, Tensor};
use crate::error::{About, Error, Result};
use crate::nn::cuda;
use crate::nn::graph::Type;

/// The execution provider that a graph runs on.
#[derive(Clone, Copy, PartialEq)]
pub enum Provider {
    /// The calling thread. ONNX Runtime has no threads of its own, and all runs share one copy of the weights. So results
    /// do not depend on the number of threads, and memory hardly does.
    Cpu,
    /// The CUDA device with this number. It takes one run at a time.
    Cuda(u32),
}

/// What a session is for, which decides how it keeps its memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Arithmetic in this type.
    Compute(Type),
    /// Arithmetic on the CPU without an arena, which for inputs of ever new lengths grows to several
    /// times what a run takes. Each tensor goes back to the system, at some cost in time.
    ComputeInLittleMemory,
    /// Large [`Buffer`]s.
    Storage,
}

/// Where an output goes.
#[derive(Clone, Copy)]
pub enum Output<'a> {
    Host,
    /// The memory of the device that the graph ran on.
    Device,
    /// A view of a [`Buffer`].
    Into(&'a Tensor<'a>),
}

/// A graph that is loaded on one device.
pub struct Session {
    session: ort::session::Session,
    input_names: Vec<CString>,
    output_names: Vec<CString>,
    host: MemoryInfo<'static>,
    device: MemoryInfo<'static>,
}

impl Runtime {
    pub fn session(&self, path: &Path, provider: Provider, purpose: Purpose) -> Result<Session> {
        // The first session on the CPU adds our operators' domain to a table of ONNX Runtime's, and a
        // second that tries at the same moment fails. So they take turns until one has loaded.
        static HAS_DOMAIN: Mutex<bool> = Mutex::new(false);
        let turn = (provider == Provider::Cpu).then(|| HAS_DOMAIN.lock()).filter(|has| !**has);
        let session =
            self.builder(provider, purpose)?.commit_from_file(path).about(path.display())?;
        if let Some(mut has_domain) = turn {
            *has_domain = true;
        }
        let names = |outlets: &[Outlet]| {
            let name = |outlet: &Outlet| CString::new(outlet.name()).map_err(Error::internal);
            outlets.iter().map(name).collect::<Result<_>>()
        };
        let memory = |device, number: u32| {
            MemoryInfo::new(device, number as i32, AllocatorType::Device, MemoryType::Default)
        };
        Ok(Session {
            input_names: names(session.inputs())?,
            output_names: names(session.outputs())?,
            session,
            host: memory(AllocationDevice::CPU, 0)?,
            device: match provider {
                Provider::Cpu => memory(AllocationDevice::CPU, 0)?,
                Provider::Cuda(number) => memory(AllocationDevice::CUDA, number)?,
            },
        })
    }

    /// Loads the CUDA provider and the libraries that it needs. That takes a driver, but no GPU.
    /// Gives false if there is no driver, or if this is the CPU's build.
    pub fn load_cuda_provider(&self) -> Result<bool> {
        if self.build != Build::Cuda || !cuda::has_driver() {
            return Ok(false);
        }
        match self.builder(Provider::Cuda(0), Purpose::Storage) {
            // The provider's first act is to count the GPUs, so only one that has loaded fails there.
            // ONNX Runtime has no status code for that, only this text.
            Err(error) if !error.to_string().contains("cudaGetDeviceCount") => Err(error),
            _ => Ok(true),
        }
    }

    fn builder(&self, provider: Provider, purpose: Purpose) -> Result<SessionBuilder> {
        let mut builder = ort::session::Session::builder(&self.environment)?
            .with_intra_threads(1)?
            .with_inter_threads(1)?
            // Patterns are planned per input shape, and a decoder's shapes change at every step.
            .with_memory_pattern(false)?;
        if purpose == Purpose::ComputeInLittleMemory {
            builder = builder
                .with_execution_providers([CPU::default().with_arena_allocator(false).build()])?;
        }
        let number = match (provider, kernels()?) {
            (Provider::Cuda(number), _) => number,
            (Provider::Cpu, Some(cpu)) => return Ok(builder.with_operators(domain(cpu)?)?),
            (Provider::Cpu, None) => return Ok(builder),
        };
        let attention = AttentionBackend::FLASH_ATTENTION
            | AttentionBackend::EFFICIENT_ATTENTION
            | AttentionBackend::MATH;
        let cuda = CUDA::default()
            .with_device_id(number as i32)
            // An arena never joins its blocks. Exact ones waste nothing on a few tensors, but pile up
            // when shapes keep changing.
            .with_arena_extend_strategy(match purpose {
                Purpose::Storage => ArenaExtendStrategy::SameAsRequested,
                _ => ArenaExtendStrategy::NextPowerOfTwo,
            })
            // cuDNN's attention and its exhaustive search both start anew for every shape.
            .with_attention_backend(attention)
            .with_conv_algorithm_search(ConvAlgorithmSearch::Heuristic)
            // It would round f32 products to 10 bits, but without it an f16 convolution gets no tensor cores.
            .with_tf32(purpose == Purpose::Compute(Type::F16));
        // Weights stay out of the arena, which would round them up.
        let builder = builder.with_device_allocated_initializers()?;
        // Without `error_on_failure`, a provider that cannot start leaves the graph to the CPU.
        let added = builder.with_execution_providers([cuda.build().error_on_failure()]);
        added.about("cannot start the CUDA provider")
    }
}

impl Session {
    /// The axes of each input, with the lengths of those that are fixed.
    pub fn input_shapes(&self) -> Vec<Vec<Option<usize>>> {
        let shape = |input: &Outlet| {
            let axes = input.dtype().tensor_shape().into_iter().flat_map(|shape| shape.iter());
            axes.map(|&len| usize::try_from(len).ok()).collect()
        };
        self.session.inputs().iter().map(shape).collect()
    }

    /// Allocates `len` elements on this session's device, which goes back to the system when both
    /// the buffer and the session are dropped.
    pub fn buffer(&self, element: Type, len: usize) -> Result<Buffer> {
        Buffer::new(Allocator::new(&self.session, self.device.clone())?, element, len)
    }

    /// Runs the graph, and gives its outputs. Everything is in the graph's order, and `outputs` may
    /// be longer than needed.
    ///
    /// This calls the C API because `ort` neither binds an output to a view nor lets threads
    /// share a session: <https://github.com/pykeio/ort/issues/415>.
    pub fn run<'a>(
        &self,
        inputs: impl IntoIterator<Item = &'a Tensor<'a>>,
        outputs: impl IntoIterator<Item = Output<'a>>,
    ) -> Result<Vec<Tensor<'static>>> {
        let (api, mut binding) = (ort::api(), self.session.create_binding()?);
        let bound = binding.ptr_mut();
        let mut is_new = Vec::new();
        // SAFETY: names and tensors outlive the binding, and the run is over when it returns.
        // `RunWithBinding` may be called from several threads, each with a binding of its own.
        // The list of outputs has `count` values, which are ours, as is the list.
        unsafe {
            let check = |status| ort::Error::result_from_status(status);
            for (name, input) in self.input_names.iter().zip(inputs) {
                check((api.BindInput)(bound, name.as_ptr(), input.ptr()))?;
            }
            for (name, output) in self.output_names.iter().zip(outputs) {
                let name = name.as_ptr();
                check(match output {
                    Output::Host => (api.BindOutputToDevice)(bound, name, self.host.ptr()),
                    Output::Device => (api.BindOutputToDevice)(bound, name, self.device.ptr()),
                    Output::Into(view) => (api.BindOutput)(bound, name, view.ptr()),
                })?;
                is_new.push(!matches!(output, Output::Into(_)));
            }
            check((api.RunWithBinding)(self.session.ptr().cast_mut(), ptr::null(), bound))?;

            let mut allocator = Allocator::default();
            let (mut list, mut count): (*mut *mut sys::OrtValue, _) = (ptr::null_mut(), 0);
            check((api.GetBoundOutputValues)(bound, allocator.ptr_mut(), &mut list, &mut count))?;
            let tensors: Vec<_> = (0..count).map(|n| Tensor::own(*list.add(n))).collect();
            allocator.free(list);
            // Views are left out, because they must not outlive their buffers.
            tensors
                .into_iter()
                .zip(is_new)
                .filter_map(|(tensor, new)| new.then_some(tensor))
                .collect()
        }
    }
}
