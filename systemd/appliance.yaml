# After a change:  sudo appliance check && sudo systemctl reload appliance
# A value behind # is the default, unless it is marked as an example.

# device: porch-pi                # example; the host name by default, and unique on a broker
# timezone: Europe/Berlin         # example; the system's by default
# accelerator: auto               # auto, coral, tensorrt or cpu

mqtt:                             # "mqtt: false", without the lines below, if you have no broker
  host: localhost
  # port: 1883                    # 8883 with TLS
  # username: porch-pi            # example
  # password_file: mqtt-password  # example; beside this file, readable by the group "appliance"
  # tls: false                    # true, or {ca: ca.pem, cert: device.pem, key: device.key}
  # client_id: porch-pi           # example; only if the broker's policy names it
  # home_assistant: true          # announce the sensors to Home Assistant
  # snapshots: false              # true lets pictures leave this device
  # commands: false               # true lets the broker arm, disarm and give feedback

# notify:                         # example; alerts to people, by any Apprise URL
#   - url: ntfys://ntfy.sh/${TOPIC}   # with TOPIC=... in the file "environment" beside this one
#     repeat: 120                 # until someone answers
#     answer: true                # buttons on the notification
# heartbeat: https://hc-ping.com/${CHECK}   # example; fetched every minute while all is well

# web: false                      # true serves the set-up page on this device, at port 8080
# web: {edit: true, password: "${PAGE_PASSWORD}"}   # example; the page may save zones here

# retention: {days: 30, megabytes: 2000}

cameras:
  front:
    source: webcam                # picamera, csi, webcam, /dev/..., rtsp://..., http://... or a file
    # events: [presence, action, anomaly, tamper]
    # actions: [fall, fight]
    # evidence: snapshots         # none, snapshots or clips
    # privacy: [[[0.8, 0], [1, 0], [1, 0.4], [0.8, 0.4]]]   # example; blacked out in every picture
    # zones:                      # example; draw your own on the set-up page
    #   door:
    #     polygon: [[0.4, 0.3], [0.7, 0.3], [0.7, 1], [0.4, 1]]
    #     loitering: 30
    #     schedule: ["19:00-06:00", "sat-sun"]   # nights and weekends; always by default
