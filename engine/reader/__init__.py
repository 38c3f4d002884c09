"""The reader of messages: narrow questions that turn the words of a person into values."""
