# yaml-language-server: $schema=shaper.schema.json
# Slack's Web API, for one workspace. Caps change: check these against Slack's own documentation.
headers:
  Authorization: Bearer ${SLACK_BOT_TOKEN}

# Slack counts, and throttles, each method apart, so each has a route.
routes:
  # A job's key is its channel: one message a second in each, in order.
  - name: slack-messages
    target: https://slack.com/api/chat.postMessage
    rate: 300/min
    limits:
      - {rate: 1/s, per: key}
    ordered: true

  - name: slack-users
    target: https://slack.com/api/users.list
    rate: 20/min
