//! Text that crosses a trust boundary.
