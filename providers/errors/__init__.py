"""What a provider's error means: reading its body, and deciding what to do about it."""
