# The plugin provides these three services, so every tool that uses them acts in the session.
- id: fs-sandbox
  disabled: true
- id: subprocess
  disabled: true
- id: sandbox
  disabled: true

- insert:
    - id: deltabox
      name: '@deltabox/dsh'
