//! What CI says of a head.
