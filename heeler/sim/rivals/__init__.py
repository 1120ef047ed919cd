"""The policies that Heeler is measured against. They were fixed before Heeler was tuned."""
