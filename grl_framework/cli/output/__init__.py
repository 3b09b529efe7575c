"""Terminal output: messages, tables and progress bars."""
