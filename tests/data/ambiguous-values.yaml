# Values that YAML 1.1, which kubectl reads, and YAML 1.2 take differently, or that are hard to write back.
apiVersion: v1
kind: Pod
metadata: {name: values}
spec:
  containers: [{name: app, image: app}]
values:
  mode: 0644
  quoted: ["no", "Yes", "y", "ON", "0755", "089", "12:30", "1e3", "1_000", "0x1F", "0o17", "0b1", "", "~", "null",
    ".inf", ".5", "1.", "+1", "2001-01-01", "2001-12-14T21:59:43Z", "2001-12-14 21:59:43", "<<", "=", "-", "a: b",
    " a", "a #b", "---", "1234e567", "\t", "\u0085", "\u2028", "é", "\U0001F600"]
  plain: [no, Yes, y, N, ON, off, 0755, -010, 089, 0o17, 0x1F, 0b101, 1_000, +1, 12:30, 1:02:03, 1e3, 1.50, .5, 1.,
    1.2.3, 100m, 1Gi, ~, Null, 2001-01-01, 2001-12-14T21:59:43Z, 9007199254740993, nan, inf, !!str 7, !!binary aGk=]
  keys: {"no": a, "0755": b, "12:30": c, "1e3": d, "": e, "<<": f, "null": g, 8080: h, "2001-01-01": i}
  empty:
  lines: ["a\nb", "a\nb\n", "a\n\n", " a\nb\n", "\n a", "a \nb", "a\r\nb", "\ta\nb", "\n", "a\n---\nb"]
  literal: |+
    kept

  folded: >
    one
    line
  long: a long line of words, which must come back as one line however narrow the writer thinks that a page is, with  two spaces
  shared: &shared {a: 1, b: 2}
  merged:
    <<: *shared
    b: 3
