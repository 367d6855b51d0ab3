blueprint:
  name: Tell me when a camera stops watching
  description: Runs when a camera, its device or the broker has been offline for a while.
  domain: automation
  homeassistant:
    min_version: 2024.11.0
  input:
    online:
      name: The camera's "Online"
      selector:
        entity:
          filter: {integration: mqtt, domain: binary_sensor, device_class: connectivity}
    patience:
      name: Offline for
      description: Long enough to sit out a restart.
      selector:
        duration:
      default: {minutes: 2}
    notify:
      name: What to do
      description: Templates here may use `title` and `message`.
      selector:
        action:
      default:
        - action: notify.notify
          data: {title: "{{ title }}", message: "{{ message }}"}

mode: single
max_exceeded: silent

triggers:
  - {trigger: state, entity_id: !input online, from: "on"}
  - {trigger: homeassistant, event: start}

variables:
  online: !input online
  title: "{{ device_attr(online, 'name') }} is offline"
  message: Nothing there is being watched.

actions:
  - wait_template: "{{ is_state(online, 'on') }}"
    timeout: !input patience
  - condition: template
    value_template: "{{ not wait.completed }}"
  - sequence: !input notify
