//! The machinery under every model.
