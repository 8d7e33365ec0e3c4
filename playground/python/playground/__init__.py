"""The playground's Python side. It runs in a web worker, and answers the page in JSON."""
