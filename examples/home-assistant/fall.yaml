blueprint:
  name: Tell me of a fall
  description: >-
    Runs once for each fall that one camera sees, including a fall that happened while Home
    Assistant was restarting. Make one automation for each camera.
  domain: automation
  homeassistant:
    min_version: 2024.11.0
  input:
    event:
      name: The camera's "Event"
      selector:
        entity:
          filter: {integration: mqtt, domain: event}
    last_fall:
      name: The camera's "Last fall"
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
max: 50

triggers:
  - {id: live, trigger: state, entity_id: !input event, not_to: [unknown, unavailable]}
  # The wait lets the live event go first, so that one fall makes one notification.
  - {id: missed, trigger: state, entity_id: !input last_fall, not_to: [unknown, unavailable], for: 3}
  - {id: missed, trigger: homeassistant, event: start}

variables:
  last_fall: !input last_fall
  fall: >-
    {% set source = trigger.to_state if trigger.id == 'live' else states[last_fall] %}
    {{ dict(source.attributes.items() | selectattr(0, 'in', ['device', 'camera', 'start', 'reason', 'test']))
       if source else {} }}
  title: "{{ 'Test: fall' if fall.get('test') else 'Fall' }} at {{ fall.get('device') }} {{ fall.get('camera') }}"
  message: "At {{ fall.get('start') | as_timestamp(0) | timestamp_custom('%H:%M') }}: {{ fall.get('reason') }}."

conditions:
  # The event entity brings back its old state after a restart or a break, which is no new fall.
  - >-
    {% set told = this.attributes.get('last_triggered') | as_timestamp(now().timestamp() - 86400) %}
    {% if trigger.id == 'live' %}
      {% set is_back = not trigger.from_state or trigger.from_state.state == 'unavailable' %}
      {{ trigger.to_state.attributes.event_type == 'fall'
         and trigger.to_state.state | as_timestamp > max(now().timestamp() - 10, told if is_back else 0) }}
    {% else %}
      {{ fall.get('start') | as_timestamp(0) > told }}
    {% endif %}

actions: !input notify
