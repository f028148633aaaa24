# Plain strings, not enum members, for methods, statuses and the like.
literal_enums: true
content_type_overrides:
  image/svg+xml: text/plain
  text/event-stream: text/plain
