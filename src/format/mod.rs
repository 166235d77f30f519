//! Small formats that several layers read or write.

pub mod html;
pub mod json_line;
pub mod picture;
pub mod query;
pub mod words;
