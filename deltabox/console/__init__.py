"""The console: a page in the browser, over the SDK. None of its names is public."""
