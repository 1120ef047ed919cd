"""Readers: bytes in, signals out.

`input` turns a file or a stream into text, `registry` finds the reader that recognises the text, and the
reader adds what it finds to a `reading.Reading`. The readers are grouped by what they describe.
`collectors` fetches the same formats from live sources.
"""
