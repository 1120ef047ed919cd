"""What every reader needs: files, archives, text, XML and timestamps, within the limits."""
