//! ONNX Runtime starts its telemetry before its API can turn that off, unless a variable is set.
//! See <https://github.com/microsoft/onnxruntime/issues/25573>.

const NO_TELEMETRY: &str = "ORT_DISABLE_TELEMETRY";

/// Changing the environment is only sound while no other thread reads it, so the loader does it,
/// before the `main` of whichever program earrow is in.
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
static AT_START: extern "C" fn() = set_variable;

extern "C" fn set_variable() {
    if std::env::var_os(NO_TELEMETRY).is_none() {
        // SAFETY: the program has not started. Python, which loads this later, has set it already.
        unsafe { std::env::set_var(NO_TELEMETRY, "1") };
    }
}

/// Makes sure that the linker keeps [`AT_START`].
pub fn keep_off() {
    std::hint::black_box(&AT_START);
}
