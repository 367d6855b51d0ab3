blueprint:
  name: Tell me of any alarm
  description: >-
    Runs once for each alarm of one camera, with its picture and a button for each verdict. After a
    restart of Home Assistant it catches up on the last alarm of each kind. Make one automation for
    each camera, and one for the device.
  domain: automation
  homeassistant:
    min_version: 2024.11.0
  input:
    event:
      name: Its "Event"
      selector:
        entity:
          filter: {integration: mqtt, domain: event}
    last_alarm:
      name: Its "Last alarm"
      selector:
        entity:
          filter: {integration: mqtt, domain: sensor, device_class: timestamp}
    snapshot:
      name: Its "Snapshot"
      description: Leave this empty to send no picture.
      default: ""
      selector:
        entity:
          filter: {integration: mqtt, domain: image}
    notify:
      name: What to do
      description: >-
        Templates here may use `title`, `message`, the event as `alarm`, and `extras`, which holds
        the picture and the buttons as the companion app takes them.
      selector:
        action:
      default:
        - action: notify.notify
          data: {title: "{{ title }}", message: "{{ message }}", data: "{{ extras }}"}

mode: queued
max: 50

triggers:
  - {id: live, trigger: state, entity_id: !input event, not_to: [unknown, unavailable]}
  # The wait lets a live event go first, so that one alarm makes one notification.
  - {id: missed, trigger: state, entity_id: !input last_alarm, from: [unknown, unavailable], for: 3}
  - {id: missed, trigger: homeassistant, event: start}
  - {id: answer, trigger: event, event_type: mobile_app_notification_action}

variables:
  last_alarm: !input last_alarm
  snapshot: !input snapshot
  feedback_topic: "{{ state_attr(last_alarm, 'feedback_topic') or '' }}"
  # A button's action is the verdict, the event's id and this automation.
  answer: "{{ (trigger.event.data.get('action', '') | string).split(' ') if trigger.id == 'answer' else [] }}"
  alarms: >-
    {% set found = namespace(alarms=[]) %}
    {% set told = this.attributes.get('last_triggered') | as_timestamp(now().timestamp() - 86400) %}
    {% if trigger.id == 'live' %}
      {% set event = trigger.to_state.attributes %}
      {# The event entity brings back its old state after a restart or a break, which is no new alarm. #}
      {% set is_back = not trigger.from_state or trigger.from_state.state == 'unavailable' %}
      {% if trigger.to_state.state | as_timestamp > max(now().timestamp() - 10, told if is_back else 0)
            and event.get('type') not in ['presence', 'crossing']
            and [event.get('type'), event.get('label')] not in [['action', 'walk'], ['action', 'run']] %}
        {% set fields = ['id', 'device', 'camera', 'type', 'label', 'start', 'reason', 'snapshot', 'test'] %}
        {% set found.alarms = [dict(event.items() | selectattr(0, 'in', fields))] %}
      {% endif %}
    {% elif trigger.id == 'missed' %}
      {# An id begins with the time of its event, by a clock that may be a little ahead. #}
      {% for alarm in state_attr(last_alarm, 'alarms') or []
         if (alarm.id[:8] ~ alarm.id[9:13]) | int(0, 16) / 1000 > told + 2 %}
        {% set found.alarms = found.alarms + [alarm] %}
      {% endfor %}
    {% endif %}
    {{ found.alarms }}

conditions: >-
  {{ alarms | length > 0
     or (feedback_topic != '' and answer[2:] == [this.entity_id] and answer[0] in ['seen', 'normal']) }}

actions:
  - if: "{{ answer | length > 0 }}"
    then:
      - action: mqtt.publish
        data:
          topic: "{{ feedback_topic }}"
          payload: "{{ {'id': answer[1], 'verdict': answer[0]} | to_json }}"
          qos: 1
  - repeat:
      for_each: "{{ alarms }}"
      sequence:
        - variables:
            alarm: "{{ repeat.item }}"
            title: >-
              {% set type = repeat.item.type | replace('_', ' ') %}
              {% set name = repeat.item.label if type == 'action' else type ~ ' (' ~ repeat.item.label ~ ')' %}
              {{ ('Test: ' ~ name) if repeat.item.get('test') else name[:1] | upper ~ name[1:] }} at {{
                 (repeat.item.device ~ ' ' ~ repeat.item.camera) | trim }}
            message: >-
              At {{ repeat.item.start | as_timestamp(0) | timestamp_custom('%H:%M') }}:
              {{ repeat.item.get('reason', 'see the camera') }}.
            extras: >-
              {% set own = ' ' ~ repeat.item.id ~ ' ' ~ this.entity_id %}
              {% set picture = {'image': '/api/image_proxy/' ~ snapshot} %}
              {% set buttons = {'actions': [
                   {'action': 'seen' ~ own, 'title': 'Seen'},
                   {'action': 'normal' ~ own, 'title': 'False alarm'}]} %}
              {{ dict({'tag': repeat.item.id, 'ttl': 0, 'priority': 'high'},
                      **dict(picture if snapshot and 'snapshot' in repeat.item else {},
                             **(buttons if feedback_topic else {}))) }}
        - sequence: !input notify
