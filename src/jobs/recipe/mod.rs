//! Recipes: parsing them, binding their parameters, and tracing their rows to recordings.

mod bind;
mod built_in;
pub mod lineage;
mod parameter;
mod parse;

pub use self::bind::ParameterValues;
pub use self::parameter::Parameter;
pub use self::parse::Recipe;
