//! The containers behind keys and values; they know no command.
