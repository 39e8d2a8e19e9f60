# Routes and an inhibition for alerts to pass through. No receiver sends anything.
global:
  resolve_timeout: 10s
route:
  receiver: default
  group_by: [alertname, cluster]
  routes:
    - receiver: pager
      matchers: ['severity="critical"']
      continue: true
    - receiver: storage
      matchers: ['team=~"storage|database"']
      group_by: [instance]
receivers:
  - name: default
  - name: pager
  - name: storage
inhibit_rules:
  - source_matchers: ['severity="critical"']
    target_matchers: ['severity="warning"']
    equal: [cluster]
