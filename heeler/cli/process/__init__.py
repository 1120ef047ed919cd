"""What a long-running command needs: logging, garbage collection, reloading and notifiers."""
