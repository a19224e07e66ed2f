"""An abstract interpreter that follows a test without running it."""
