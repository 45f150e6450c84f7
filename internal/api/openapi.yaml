openapi: 3.0.3
info:
  title: Shaper
  version: "1"
  description: |
    Shaper takes HTTP requests (jobs) in bursts and sends them to a partner's API under its rate limit.
    Every refusal of its own is an RFC 9457 problem document with a `Shaper-Error` header.
    An unknown query parameter is an error.
security:
  - ShaperToken: []
  - Bearer: []
paths:
  /v1/routes/{route}/jobs:
    parameters: [{$ref: "#/components/parameters/Route"}]
    post:
      operationId: submit
      summary: Submit one job, or a batch as JSON Lines (producer, admin)
      parameters:
        - {$ref: "#/components/parameters/IdempotencyKey"}
        - name: overflow
          in: query
          description: For a producer that keeps a refused job and sends it again. No dead letter is made, whatever `overflow_action` is.
          schema: {type: string, enum: [refuse]}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Job"}
          application/x-ndjson:
            schema: {type: string, description: "A Job on each line; at most 1,000,000."}
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        "200":
          description: One job whose id is already known, or the answers to a batch.
          headers: &level
            X-RateLimit-Limit: {$ref: "#/components/headers/Limit"}
            X-RateLimit-Remaining: {$ref: "#/components/headers/Remaining"}
            X-RateLimit-Reset: {$ref: "#/components/headers/Reset"}
            Shaper-Backpressure: {$ref: "#/components/headers/Backpressure"}
            Shaper-Room: {$ref: "#/components/headers/Room"}
            Retry-After: {$ref: "#/components/headers/RetryAfter"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Receipt"}
            application/x-ndjson:
              schema: {type: string, description: "A Receipt for each job, a line each, in order."}
        default: {$ref: "#/components/responses/Problem"}
  /v1/routes/{route}/jobs/{id}:
    parameters: [{$ref: "#/components/parameters/Route"}, {$ref: "#/components/parameters/ID"}]
    get:
      operationId: getJob
      summary: Where a job stands (any role)
      parameters:
        - {name: wait, in: query, description: "How long to wait for the job to finish; 5m at most.", schema: {type: string, example: 30s}}
      responses:
        "200": {description: The job., content: &job {application/json: {schema: {$ref: "#/components/schemas/JobStatus"}}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: cancelJob
      summary: Cancel a job (producer, admin)
      responses:
        "200": {description: The job is cancelled., content: *job}
        "202": {description: The job is in flight. It is cancelled unless this attempt finishes it., content: *job}
        default: {$ref: "#/components/responses/Problem"}
  /async/{route}/{path}:
    description: Any method but CONNECT and TRACE. The request itself is stored as a job (producer, admin).
    parameters:
      - {$ref: "#/components/parameters/Route"}
      - {$ref: "#/components/parameters/Path"}
      - {$ref: "#/components/parameters/IdempotencyKey"}
      - {$ref: "#/components/parameters/Key"}
      - {$ref: "#/components/parameters/Cost"}
      - {$ref: "#/components/parameters/Priority"}
      - {$ref: "#/components/parameters/Delay"}
      - {$ref: "#/components/parameters/TTL"}
    get: &async
      summary: Store the request as a job
      security: [{ShaperToken: []}]
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        "200": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Problem"}
    post: *async
    put: *async
    patch: *async
    delete: *async
  /proxy/{route}/{path}:
    description: Any method but CONNECT and TRACE. The call waits for its slot and is never stored (producer, admin).
    parameters:
      - {$ref: "#/components/parameters/Route"}
      - {$ref: "#/components/parameters/Path"}
      - {$ref: "#/components/parameters/Key"}
      - {$ref: "#/components/parameters/Cost"}
      - {$ref: "#/components/parameters/Priority"}
      - {$ref: "#/components/parameters/Delay"}
      - {$ref: "#/components/parameters/TTL"}
      - {name: Shaper-Max-Wait, in: header, description: "How long the call may wait for its slot; 1h at most.", schema: {type: string, default: 30s}}
    get: &proxy
      summary: Call the partner under the route's limits
      security: [{ShaperToken: []}]
      responses:
        default:
          description: The partner's reply, unchanged. With a `Shaper-Error` header it is the shaper's own Problem instead.
          headers:
            Shaper-Error: {schema: {$ref: "#/components/schemas/Reason"}}
    post: *proxy
    put: *proxy
    patch: *proxy
    delete: *proxy
  /v1/routes:
    get:
      operationId: listRoutes
      summary: Every route that the token reaches (any role)
      responses:
        "200":
          description: The routes.
          content:
            application/json:
              schema:
                type: object
                required: [routes, orphans]
                properties:
                  routes: {type: array, items: {$ref: "#/components/schemas/RouteStatus"}}
                  orphans:
                    type: array
                    description: Routes that are not in the config but still have jobs or dead letters in the store.
                    items:
                      type: object
                      required: [name, depth, dead_letters]
                      properties: {name: {type: string}, depth: {type: integer}, dead_letters: {type: integer}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/routes/{route}:
    parameters: [{$ref: "#/components/parameters/Route"}]
    get:
      operationId: getRoute
      summary: A route's status, over the whole deployment (any role)
      responses:
        "200": {description: The route., content: {application/json: {schema: {$ref: "#/components/schemas/RouteStatus"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/routes/{route}/backpressure:
    parameters: [{$ref: "#/components/parameters/Route"}]
    get:
      operationId: getBackpressure
      summary: 200, or 503 while backpressure is on (any role)
      responses:
        "200":
          description: Backpressure is off.
          headers: *level
          content:
            application/json:
              schema:
                type: object
                required: [depth, backpressure]
                properties:
                  depth: {type: integer}
                  backpressure: {type: boolean}
                  limit: {type: integer}
                  remaining: {type: integer}
                  reset: {type: integer}
        default: {$ref: "#/components/responses/Problem"}
  /v1/routes/{route}/pause:
    parameters: [{$ref: "#/components/parameters/Route"}]
    post:
      operationId: pause
      summary: Stop sending, on every node and through restarts (admin)
      responses: &paused
        "200":
          description: Done.
          content:
            application/json:
              schema: {type: object, required: [name, paused], properties: {name: {type: string}, paused: {type: boolean}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/routes/{route}/resume:
    parameters: [{$ref: "#/components/parameters/Route"}]
    post: {operationId: resume, summary: Send again (admin), responses: *paused}
  /v1/routes/{route}/dead-letters:
    parameters: [{$ref: "#/components/parameters/Route"}]
    get:
      operationId: listDeadLetters
      summary: A page of dead letters, oldest first (viewer, admin)
      parameters:
        - {$ref: "#/components/parameters/LetterReason"}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
      responses:
        "200":
          description: The page. It may be short or empty before the end, where `next` is empty.
          content:
            application/json:
              schema:
                type: object
                required: [dead_letters, next]
                properties:
                  dead_letters: {type: array, items: {$ref: "#/components/schemas/DeadLetter"}}
                  next: {type: string}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: purge
      summary: Delete dead letters; all of them if there is no filter (admin)
      parameters:
        - {$ref: "#/components/parameters/LetterReason"}
        - {name: id, in: query, schema: {type: array, items: {type: string}}}
      responses: &purged
        "200":
          description: How many were deleted.
          content: {application/json: {schema: {type: object, required: [purged], properties: {purged: {type: integer}}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/routes/{route}/dead-letters/purge:
    parameters: [{$ref: "#/components/parameters/Route"}]
    post:
      operationId: purgeByFilter
      summary: Delete dead letters, with the filter in the body (admin)
      requestBody: &filter {content: {application/json: {schema: {$ref: "#/components/schemas/Filter"}}}}
      responses: *purged
  /v1/routes/{route}/dead-letters/replay:
    parameters: [{$ref: "#/components/parameters/Route"}]
    post:
      operationId: replay
      summary: Queue dead letters again, as room allows (admin)
      description: Copies of refused jobs, and letters with the reason `unknown`, are taken only by reason or id.
      requestBody: *filter
      responses:
        "200":
          description: The replay has begun.
          content:
            application/json:
              schema:
                type: object
                required: [replayed]
                properties:
                  replayed: {type: integer, description: How many will re-enter the queue.}
                  unreadable: {type: integer, description: "Matching letters that hold no job, and so stay."}
                  skipped: {type: integer, description: Letters that only a replay by reason or id takes.}
                  not_found: {type: array, items: {type: string}}
                  detail: {type: string}
        default: {$ref: "#/components/responses/Problem"}
  /v1/routes/{route}/dead-letters/{id}:
    parameters: [{$ref: "#/components/parameters/Route"}, {$ref: "#/components/parameters/ID"}]
    get:
      operationId: getDeadLetter
      summary: One job's dead letter (viewer, admin)
      responses:
        "200": {description: The letter., content: {application/json: {schema: {$ref: "#/components/schemas/DeadLetter"}}}}
        default: {$ref: "#/components/responses/Problem"}
    delete: {operationId: purgeOne, summary: Delete one job's dead letter (admin), responses: *purged}
  /v1/events:
    get:
      operationId: events
      summary: Changes of state, as server-sent events (any role)
      parameters: [{$ref: "#/components/parameters/Routes"}]
      responses:
        "200":
          description: Each event is named for its kind, and its data is an Event.
          content: {text/event-stream: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/whoami:
    get:
      operationId: whoami
      summary: What the token may do (any role)
      responses:
        "200":
          description: With no tokens configured, a nameless admin.
          content:
            application/json:
              schema:
                type: object
                required: [name, role, node]
                properties:
                  name: {type: string}
                  role: {type: string, enum: [producer, viewer, admin]}
                  routes: {type: array, items: {type: string}, description: Absent if the token reaches every route.}
                  node: {type: string}
        default: {$ref: "#/components/responses/Problem"}
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics (viewer, admin)
      parameters: [{$ref: "#/components/parameters/Routes"}]
      responses:
        "200": {description: The routes that the token reaches., content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Problem"}
  /healthz:
    get:
      operationId: health
      summary: The process is alive
      security: []
      responses: &probe
        "200": {description: It is., content: {application/json: {schema: {type: object, required: [status], properties: {status: {type: string}}}}}}
        default: {$ref: "#/components/responses/Problem"}
  /readyz:
    get: {operationId: ready, summary: "The store answers, and the node is not stopping", security: [], responses: *probe}
  /openapi.yaml:
    get:
      operationId: describe
      summary: This document
      security: []
      responses:
        "200": {description: OpenAPI 3., content: {application/yaml: {}}}
components:
  securitySchemes:
    ShaperToken: {type: apiKey, in: header, name: Shaper-Token}
    Bearer: {type: http, scheme: bearer}
  parameters:
    Route: {name: route, in: path, required: true, schema: {type: string}}
    ID: {name: id, in: path, required: true, schema: {type: string}}
    Path: {name: path, in: path, required: true, description: "Any number of segments and a query, passed on as written.", schema: {type: string}}
    Routes: {name: route, in: query, description: Only these routes., schema: {type: array, items: {type: string}}}
    LetterReason: {name: reason, in: query, schema: {$ref: "#/components/schemas/LetterReason"}}
    IdempotencyKey: {name: Idempotency-Key, in: header, description: "The id of a job that has none. In a batch the Nth job gets KEY:N.", schema: {type: string}}
    Key: {name: Shaper-Key, in: header, schema: {type: string}}
    Cost: {name: Shaper-Cost, in: header, schema: {type: number}}
    Priority: {name: Shaper-Priority, in: header, schema: {type: string, enum: [high, normal, low]}}
    Delay: {name: Shaper-Delay, in: header, schema: {type: string}}
    TTL: {name: Shaper-TTL, in: header, schema: {type: string}}
  headers:
    Limit: {description: "The ingress limit where there is one, else max_queue_depth.", schema: {type: integer}}
    Remaining: {description: What is left of it., schema: {type: integer}}
    Reset: {description: Seconds until all of it is back., schema: {type: integer}}
    Backpressure: {description: Present while backpressure is on., schema: {type: string, enum: ["on"]}}
    Room: {description: How many more jobs the queue takes before it pushes back., schema: {type: integer}}
    RetryAfter: {description: Seconds to hold off., schema: {type: integer, minimum: 1}}
  responses:
    Accepted:
      description: The job is the shaper's to deliver.
      headers: *level
      content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}
    Problem:
      description: A refusal.
      headers:
        Shaper-Error: {required: true, schema: {$ref: "#/components/schemas/Reason"}}
        Retry-After: {$ref: "#/components/headers/RetryAfter"}
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
  schemas:
    Job:
      type: object
      additionalProperties: false
      properties:
        id: {type: string, maxLength: 255, description: "Dedupes the job, and reaches the partner as Idempotency-Key."}
        method: {type: string, default: POST}
        path: {type: string, description: "Joined under the route's target, with its query."}
        headers:
          oneOf:
            - {type: object, additionalProperties: {oneOf: [{type: string}, {type: array, items: {type: string}}]}}
            - {type: array, items: {type: array, minItems: 2, maxItems: 2, items: {type: string}}}
        body: {description: "A string is sent as its text, and any other value byte for byte as application/json."}
        body_base64: {type: string, format: byte}
        body_type: {type: string, enum: [json, text, bytes], description: Decides the Content-Type of a job that sets none.}
        key: {type: string, maxLength: 255, description: The tenant.}
        cost: {type: number, minimum: 0}
        priority: {type: string, enum: [high, normal, low], default: normal}
        delay: {type: string, example: 30s}
        ttl: {type: string, example: 10m}
    Receipt:
      type: object
      required: [id, status, state]
      properties:
        id: {type: string, description: Empty for a refused job that had none or could not be read.}
        status: {type: integer, description: The HTTP status that the job would have got alone.}
        state: {type: string, enum: [queued, duplicate, dead_lettered, refused]}
        position: {type: integer, description: Its place in line; 1 leaves next.}
        eta_ms: {type: integer}
        line: {type: integer, description: A refused job's line in the batch.}
        reason: {$ref: "#/components/schemas/Reason"}
        field: {type: string}
        detail: {type: string}
        retry_after: {type: integer, description: Seconds.}
        dead_letter: {type: boolean, description: A copy of the job is among the dead letters.}
    JobStatus:
      type: object
      required: [id, state]
      properties:
        id: {type: string}
        state: {type: string, enum: [queued, delivered, dead_lettered, cancelled]}
        status: {type: integer, description: The partner's last status code.}
        attempts: {type: integer}
        reason: {$ref: "#/components/schemas/LetterReason"}
        error: {type: string}
        reply: {$ref: "#/components/schemas/Reply"}
        cancelling: {type: boolean}
    Reply:
      type: object
      required: [status]
      properties:
        status: {type: integer}
        headers: {type: object, additionalProperties: {type: array, items: {type: string}}}
        body: {type: string, description: "The start of the body, where that is UTF-8."}
        body_base64: {type: string, format: byte}
        truncated: {type: boolean}
    DeadLetter:
      type: object
      required: [id, reason, class, at, attempts, job]
      properties:
        id: {type: string}
        reason: {$ref: "#/components/schemas/LetterReason"}
        class:
          type: string
          enum: [refused, deferred, failed]
          description: A copy of a job that was refused; overflow that was accepted; or a job that could not be delivered.
        at: {type: string, format: date-time}
        attempts: {type: integer}
        error: {type: string}
        unreadable: {type: boolean, description: The record was not a job. Its bytes are the job's body.}
        job: {$ref: "#/components/schemas/Job"}
        reply: {$ref: "#/components/schemas/Reply"}
    LetterReason: {type: string, enum: [overflow, backpressure, rejected, exhausted, expired, invalid, unknown]}
    Filter:
      type: object
      additionalProperties: false
      properties:
        reason: {$ref: "#/components/schemas/LetterReason"}
        ids: {type: array, minItems: 1, maxItems: 10000, items: {type: string}}
    RouteStatus:
      type: object
      required: [name, depth, max_queue_depth, backpressure, dead_letters, paused, owner, wait_ms, held_by, rate]
      properties:
        name: {type: string}
        depth: {type: integer, description: Jobs accepted and not finished.}
        max_queue_depth: {type: integer}
        backpressure: {type: boolean}
        backpressure_on: {type: integer, description: The depth at which it comes on; 0 if disabled.}
        backpressure_off: {type: integer, description: The depth below which it goes off.}
        paused: {type: boolean}
        dead_letters: {type: integer}
        dead_letters_by_class: {type: object, additionalProperties: {type: integer}}
        dead_letter_bytes: {type: integer}
        oldest_letter_ms: {type: integer}
        next_expiry_ms: {type: integer, description: Until the oldest letter expires. Absent if it never does.}
        replays: {type: integer, description: Replays that still wait for room.}
        owner:
          type: object
          nullable: true
          description: The node that drains the route.
          required: [node]
          properties: {node: {type: string}, url: {type: string}}
        owned: {type: boolean, description: The node that answers is the owner.}
        wait_ms: {type: integer, description: How long a job of normal priority and no key would wait if it came now.}
        held_by:
          type: string
          description: >-
            What keeps the next job from leaving: a limit (rate, limits[N], keys_file), or paused, no_owner, throttled,
            breaker, max_in_flight, max_in_flight_per_key, ordered, adaptive, cruise_rate, delay or backoff. Empty if nothing does.
        rate: {type: string, description: The rate in force.}
        configured_rate: {type: string, description: "This node's rate, where it is not the owner's."}
        rate_per_second: {type: number, description: This deployment's share of the rate.}
        pace_per_second: {type: number, description: What adaptive and cruise_rate leave of it.}
        algorithm: {type: string, description: What enforces the rate.}
        limits:
          type: array
          description: The further limits in this node's config, which `held_by` names as limits[N].
          items:
            type: object
            required: [rate]
            properties: {rate: {type: string}, per: {type: string}, unit: {type: string}, match: {type: string}}
        in_flight: {type: integer}
        later: {type: integer, description: Jobs in a delay or a backoff.}
        waiting_calls: {type: integer}
        oldest_ms: {type: integer, description: The age of the oldest job that waits.}
        throttled_ms: {type: integer, description: What remains of a pause that the partner asked for.}
        breaker_open: {type: boolean}
        last_error: {type: string}
        keys: {type: integer, description: Keys that have unfinished jobs.}
        busiest_keys:
          type: array
          items:
            type: object
            required: [key, depth]
            properties: {key: {type: string}, depth: {type: integer}, held_by: {type: string}, wait_ms: {type: integer}}
        totals:
          type: object
          description: Traffic on all nodes, as they last posted it. For a rate over a few seconds use `meters`.
          properties: {accepted: {type: integer}, refused: {type: integer}, sent: {type: integer}}
        meters:
          type: array
          description: Each node's part of the totals, dated by its own clock. Compare two readings of one meter for a rate.
          items:
            type: object
            properties:
              id: {type: string, description: New each time that a node starts.}
              age_ms: {type: integer, description: How old the reading is; 0 for the node that answers.}
              accepted: {type: integer}
              refused: {type: integer}
              sent: {type: integer}
              clock_ms: {type: number, description: The meter's clock at this reading. It starts at 0.}
              last_sent_ms: {type: number, description: That clock at the latest request to the partner.}
              run_start_ms: {type: number, description: That clock at the latest request that followed a second with none.}
              sent_before_run: {type: integer, description: What `sent` was before that request.}
        at: {type: string, format: date-time}
    Event:
      type: object
      required: [route, kind, "on", at]
      properties:
        route: {type: string}
        kind: {type: string, enum: [backpressure, breaker, throttle, owner, pause]}
        "on": {type: boolean}
        detail: {type: string}
        at: {type: string, format: date-time}
    Problem:
      type: object
      required: [type, title, status, detail, reason]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
        reason: {$ref: "#/components/schemas/Reason"}
        field: {type: string, description: "The field, header or parameter at fault."}
        id: {type: string}
        state: {type: string}
        retry_after: {type: integer, description: Seconds.}
        dead_letter: {type: boolean, description: A copy of the job is among the dead letters.}
    Reason:
      type: string
      enum:
        [invalid, unauthorized, forbidden, not_found, unknown_route, method_not_allowed, slow_request, finished, too_large,
         unsupported_encoding, conflict, overflow, ingress_limit, backpressure, unavailable, store_full, busy, internal,
         wait_too_long, too_many_waiting, no_owner, not_owner, partner_unreachable, partner_failed, owner_lost]
