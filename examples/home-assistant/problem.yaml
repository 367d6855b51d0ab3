blueprint:
  name: Tell me when a camera or its device has a problem
  description: >-
    Runs for each `health` event, such as a camera that is too slow to find falls, a full disk or
    lost data. Make one automation for the device, and one for each camera.
  domain: automation
  homeassistant:
    min_version: 2024.11.0
  input:
    problem:
      name: Its "Problem"
      selector:
        entity:
          filter: {integration: mqtt, domain: binary_sensor, device_class: problem}
    last_loss:
      name: Its "Last data loss"
      selector:
        entity:
          filter: {integration: mqtt, domain: sensor, device_class: timestamp}
    notify:
      name: What to do
      description: Templates here may use `title` and `message`.
      selector:
        action:
      default:
        - action: notify.notify
          data: {title: "{{ title }}", message: "{{ message }}"}

mode: queued

triggers:
  - {id: problem, trigger: state, entity_id: !input problem}
  - {id: loss, trigger: state, entity_id: !input last_loss, not_to: [unknown, unavailable]}

variables:
  problem: !input problem
  title: "Problem at {{ device_attr(problem, 'name') }}"
  # Empty when there is nothing new to tell.
  message: >-
    {% set new = trigger.to_state.attributes if trigger.to_state else {} %}
    {% set old = trigger.from_state.attributes if trigger.from_state else {} %}
    {% if trigger.id == 'problem' %}
      {{ new.get('reasons', {}).items() | rejectattr(0, 'in', old.get('reasons', {}))
         | map(attribute=1) | join('; ') }}
    {% elif new.get('start') | as_timestamp(0)
            > this.attributes.get('last_triggered') | as_timestamp(now().timestamp() - 86400)
            or (old.get('id') and old.get('id') != new.get('id')) %}
      {{ new.get('reason', 'Stored data was lost') }}
    {% endif %}

conditions: "{{ message != '' }}"

actions: !input notify
