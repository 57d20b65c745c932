openapi: 3.1.0
info:
  title: firn
  version: '1'
  description: |
    What firn does beyond the Iceberg REST catalog, S3 and the s3tables API, which have their own specifications.

    A request with a field that is not listed here is refused. Replies may gain fields. Snapshot ids need all 64 bits, so do not
    read them as doubles. Every reply has the header X-Request-Id.
servers:
  - {url: /}
security:
  - {bearer: []}
tags:
  - {name: server, description: The server itself}
  - {name: tables, description: 'Finding, describing and repairing tables. The Iceberg REST catalog creates and drops them'}
  - {name: rows, description: Reading and writing rows}
  - {name: maintenance, description: Jobs and their settings}
  - {name: health, description: 'How tables are doing, and what they cost'}
  - {name: streams, description: 'Databases, topics and files that feed tables'}
  - {name: contracts, description: What a table promises}
  - {name: access, description: 'Users, groups and grants'}
  - {name: replication, description: Copies of tables in other buckets and on other servers}
  - {name: import, description: Tables from other formats and catalogs}
  - {name: volumes, description: 'Files beside the tables. A path is relative to its volume, and a folder''s ends in /'}
paths:
  /health:
    get:
      operationId: getHealth
      tags: [server]
      summary: Whether the server answers
      security: []
      responses:
        '200':
          description: OK
          content: {application/json: {schema: {type: object, required: [status], properties: {status: {enum: [ok]}}}}}
        default: {$ref: '#/components/responses/Error'}
  /metrics:
    get:
      operationId: getMetrics
      tags: [server]
      summary: The server's counters, and gauges of the tables that the caller may inspect
      responses:
        '200': {description: OK, content: {text/plain: {schema: {type: string, description: Prometheus' text format}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/openapi.yaml:
    get:
      operationId: getOpenApi
      tags: [server]
      summary: This document
      responses:
        '200': {description: OK, content: {application/yaml: {schema: {type: object}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/routes:
    get:
      operationId: listRoutes
      tags: [server]
      summary: Every route, operation and tool, of every protocol
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [routes]
                properties:
                  routes:
                    type: array
                    items:
                      type: object
                      required: [door]
                      properties:
                        door: {type: string}
                        method: {type: string}
                        path: {type: string}
                        name: {type: string}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/sign-in-links:
    post:
      operationId: makeSignInLink
      tags: [server]
      summary: Make a link that signs the caller in to the console
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [url, expires_at]
                properties:
                  url: {type: string}
                  expires_at: {type: string, format: date-time}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/encryption/rotate:
    post:
      operationId: rotateEncryptionKey
      tags: [server]
      summary: Wrap every table's key anew
      requestBody: {content: {application/json: {schema: {type: object, properties: {new_key: {type: boolean, default: true}}}}}}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [key_id, tables]
                properties:
                  key_id: {type: string}
                  tables: {type: integer, format: int64}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/table-buckets:
    get:
      operationId: listBuckets
      tags: [server]
      summary: The table buckets that the caller sees
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [buckets]
                properties:
                  buckets:
                    type: array
                    items: {type: object, required: [name, arn], properties: {name: {type: string}, arn: {type: string}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    get:
      operationId: getBucket
      tags: [server]
      summary: The server's version and URL, and where the bucket's tables are stored
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Bucket'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/recipes:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    post:
      operationId: writeRecipes
      tags: [server]
      summary: Settings that connect each known client to the bucket, as `firn connect` prints them
      description: |
        The server looks up no key for this. A recipe holds the keys of the request, unless they are wider than the recipe's `scope`.
        Otherwise it holds the placeholders ACCESS_KEY and SECRET_KEY. To fill in a recipe that has a `scope`, get such keys from
        /api/v1/scoped-keys and ask again.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                rights: {enum: [usual, read-only, write], default: usual, description: 'With `usual`, Polars and ClickHouse only read, and the others write'}
                access_key: {type: string}
                secret_key: {type: string}
                url: {type: string, description: 'Where the client reaches the server, if not at the bucket''s `url`'}
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [recipes]
                properties:
                  recipes:
                    type: array
                    items:
                      type: object
                      required: [client, label, scope, settings, text]
                      properties:
                        client: {type: string, description: As `firn connect` takes it}
                        label: {type: string}
                        scope: {enum: [read-only, no-drop, null], description: The scoped keys that the client should get. Null means the user's own keys}
                        settings: {type: object, additionalProperties: {anyOf: [{type: string}, {$ref: '#/components/schemas/Properties'}]}}
                        text: {type: string, description: 'The settings in the client''s own language, ready to paste'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/tables:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    get:
      operationId: listTables
      tags: [tables]
      summary: The bucket's tables
      parameters:
        - {name: dropped, in: query, schema: {type: boolean, default: false}, description: List the tables and views that can be undropped instead}
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [tables]
                properties:
                  tables:
                    type: array
                    items: {anyOf: [{$ref: '#/components/schemas/Table'}, {$ref: '#/components/schemas/Drop'}]}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/search:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    get:
      operationId: searchTables
      tags: [tables]
      summary: Up to 200 tables, by their names, facts and columns
      parameters:
        - {name: q, in: query, schema: {type: string}, description: Words that must all be found}
        - {name: tag, in: query, schema: {type: string}, description: KEY or KEY=VALUE}
        - {name: owner, in: query, schema: {type: string}}
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [tables, truncated]
                properties:
                  tables:
                    type: array
                    items:
                      allOf: [{$ref: '#/components/schemas/Table'}, {$ref: '#/components/schemas/Facts'}]
                      required: [columns]
                      properties:
                        columns:
                          type: array
                          items:
                            type: object
                            required: [name, doc, tags]
                            properties:
                              name: {type: string}
                              doc: {type: string}
                              tags: {$ref: '#/components/schemas/Properties'}
                  truncated: {type: boolean}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    get:
      operationId: describeTable
      tags: [tables]
      summary: Columns, layout, refs, properties and locks
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Description'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/history:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    get:
      operationId: getHistory
      tags: [tables]
      summary: The retained snapshots
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                allOf: [{$ref: '#/components/schemas/Table'}]
                required: [current_snapshot_id, snapshots]
                properties:
                  current_snapshot_id: {$ref: '#/components/schemas/SnapshotIdOrNull'}
                  snapshots:
                    type: array
                    items:
                      type: object
                      required: [id, parent_id, ancestor_id, sequence_number, committed_at, operation, refs, summary, quality]
                      properties:
                        id: {$ref: '#/components/schemas/SnapshotId'}
                        parent_id: {$ref: '#/components/schemas/SnapshotIdOrNull'}
                        ancestor_id: {$ref: '#/components/schemas/SnapshotIdOrNull', description: 'Its parent, or else its nearest ancestor that is retained'}
                        sequence_number: {type: integer, format: int64}
                        committed_at: {type: string, format: date-time}
                        operation: {type: string}
                        refs: {type: array, items: {type: string}}
                        summary: {$ref: '#/components/schemas/Properties'}
                        quality: {anyOf: [{$ref: '#/components/schemas/Verdict'}, {type: 'null'}]}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/snapshot:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    get:
      operationId: getSnapshot
      tags: [tables]
      summary: One snapshot, and how many rows it has after its deletes
      parameters:
        - {name: at, in: query, schema: {type: string, default: main}, description: 'A snapshot''s id, a branch or tag, or a time in UTC'}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/BranchState'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/schemas:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    get:
      operationId: getSchemas
      tags: [tables]
      summary: Each schema, and how it differs from the one before
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                allOf: [{$ref: '#/components/schemas/Table'}]
                required: [schemas]
                properties:
                  schemas:
                    type: array
                    items:
                      type: object
                      required: [id, current, first_used_at, column_count, changes]
                      properties:
                        id: {type: integer}
                        current: {type: boolean}
                        first_used_at: {type: [string, 'null'], format: date-time}
                        column_count: {type: integer}
                        changes: {type: array, items: {$ref: '#/components/schemas/SchemaChange'}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/lineage:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    get:
      operationId: getLineage
      tags: [tables]
      summary: Where the rows came from
      parameters:
        - {name: at, in: query, schema: {type: string}, description: 'A snapshot''s id, a branch or tag, or a time in UTC'}
        - {name: limit, in: query, schema: {type: integer, default: 10, minimum: 1}, description: Snapshots of each table}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Lineage'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/create:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: createTable
      tags: [tables]
      summary: Create an empty table, and its namespace if that is missing
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [columns]
              properties:
                columns: {type: array, items: {type: string}, description: "As in 'id long not null'"}
                partition_by: {type: string}
                sort_by: {type: string}
                format_version: {type: integer, default: 2}
                comment: {type: string}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Description'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/rename:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: renameTable
      tags: [tables]
      summary: Give a table another name or namespace
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [to], properties: {to: {type: string, description: namespace.table}}}}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Description'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/alter:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: alterTable
      tags: [tables]
      summary: Change columns, partitions, sort order, format or properties
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: '#/components/schemas/ColumnChanges'}, {$ref: '#/components/schemas/PropertyChange'}]
              properties:
                partition_by: {type: string}
                sort_by: {type: string}
                format_version: {type: integer}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Description'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/annotate:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: annotateTable
      tags: [tables]
      summary: Set the owner, description, column docs and tags
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                owner: {type: string, description: Empty text removes it}
                description: {type: string}
                column_docs: {type: array, items: {type: string}, description: Each COLUMN=TEXT}
                tags: {type: array, items: {type: string}, description: Each KEY=VALUE}
                untag: {type: array, items: {type: string}}
                column_tags: {type: array, items: {type: string}, description: 'Each COLUMN:KEY=VALUE'}
                column_untag: {type: array, items: {type: string}, description: 'Each COLUMN:KEY'}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Description'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/review:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: reviewColumns
      tags: [access]
      summary: Let readers with masks by tag see new columns
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              description: Give one of these.
              properties:
                columns: {type: array, items: {type: string}}
                all: {type: boolean, description: All that wait}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                allOf: [{$ref: '#/components/schemas/Description'}]
                required: [reviewed_columns]
                properties:
                  reviewed_columns: {type: array, items: {type: string}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/rollback:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: rollBack
      tags: [tables]
      summary: Move a branch to a retained snapshot
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [to]
              properties:
                to: {type: string, description: 'A snapshot''s id, a branch or tag, or a time in UTC'}
                branch: {type: string, default: main}
                from: {type: string, description: 'The id of the snapshot that the branch must still be at, or the answer is 409'}
                columns: {type: boolean, default: false, description: Also take the table's columns back to those of that snapshot}
      responses:
        '200':
          description: Done. If the state at the time was thinned out, `notices` says which one was taken.
          content:
            application/json:
              schema:
                allOf: [{$ref: '#/components/schemas/Description'}]
                properties:
                  rollback:
                    type: object
                    required: [branch, from, to, paused_streams, column_changes]
                    properties:
                      branch: {type: string}
                      from: {$ref: '#/components/schemas/BranchState'}
                      to: {$ref: '#/components/schemas/BranchState'}
                      paused_streams: {type: array, items: {type: string}, description: Those whose records it undid}
                      column_changes: {type: array, items: {type: string}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/refs:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: changeRef
      tags: [tables]
      summary: Make, move or drop a tag or branch
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, type]
              properties:
                name: {type: string}
                type: {enum: [tag, branch]}
                at: {type: string, default: main, description: 'A snapshot''s id, a branch or tag, or a time in UTC'}
                keep_for: {$ref: '#/components/schemas/Duration'}
                replace: {type: boolean, default: false}
                drop: {type: boolean, default: false}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Description'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/lock:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: lockSnapshot
      tags: [tables]
      summary: Keep a snapshot until a time. Nobody can undo it
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [until]
              properties:
                until: {type: string, description: 'A time in UTC, or a duration'}
                at: {type: string, default: main, description: 'A snapshot''s id, a branch or tag, or a time in UTC'}
                reason: {type: string}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Description'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/undrop:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: undropTable
      tags: [tables]
      summary: Bring back a dropped table or view
      description: Its side tables come back with it, and so do its namespace and bucket if they were dropped.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                id: {type: string, description: If several had the name}
                namespace: {type: array, items: {type: string}, description: 'With `name`, where it comes back'}
                name: {type: string}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                anyOf:
                  - {$ref: '#/components/schemas/Description'}
                  - {allOf: [{$ref: '#/components/schemas/Table'}], required: [kind], properties: {kind: {const: view}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/sql:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    post:
      operationId: query
      tags: [rows]
      summary: Run SQL
      description: Several statements are one transaction, and the last gives the answer. A failure after the first 256 KB cuts the answer short, in every format but `jsonl`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [sql]
              properties:
                sql: {type: string}
                parameters: {$ref: '#/components/schemas/SqlParameters'}
                read_only: {type: boolean, default: false}
                session: {type: string}
                namespace: {type: string, description: For bare names}
                format: {enum: [json, jsonl, csv, arrow, parquet], default: json}
                text: {type: boolean, default: false, description: Rows as arrays of strings}
                verbatim: {type: boolean, default: false, description: "In CSV, put no ' before text that a spreadsheet would run"}
                prune: {type: boolean, default: true}
                timeout: {$ref: '#/components/schemas/Duration'}
      responses:
        '200':
          description: The result
          content:
            application/json:
              schema:
                type: object
                required: [columns, rows, row_count, snapshots]
                properties:
                  columns: {type: array, items: {$ref: '#/components/schemas/QueryColumn'}}
                  rows: {type: array, items: {$ref: '#/components/schemas/QueryRow'}}
                  row_count: {type: integer, format: int64}
                  snapshots: {type: array, items: {$ref: '#/components/schemas/SnapshotRead'}}
                  command: {type: string, description: 'Such as INSERT, unless it was a query'}
                  rows_changed: {type: integer, format: int64}
                  notices: {type: array, items: {type: string}}
            application/x-ndjson: {schema: {$ref: '#/components/schemas/QueryLine'}}
            text/csv: {}
            application/vnd.apache.arrow.stream: {}
            application/vnd.apache.parquet: {}
        '204': {description: 'In the format of a file, after a statement that is no query'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/sql/sessions:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    post:
      operationId: openSqlSession
      tags: [rows]
      summary: Open a session, which keeps a transaction, settings and temporary tables between requests
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: object, required: [session], properties: {session: {type: string}}}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/sql/sessions/{id}:
    parameters: [{$ref: '#/components/parameters/bucket'}, {name: id, in: path, required: true, schema: {type: string}}]
    get:
      operationId: getSqlSession
      tags: [rows]
      summary: Whether a session has a transaction open
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: object, required: [in_transaction], properties: {in_transaction: {type: boolean}}}}}}
        default: {$ref: '#/components/responses/Error'}
    delete:
      operationId: closeSqlSession
      tags: [rows]
      summary: End a session, and roll back what it has not committed
      responses:
        '204': {description: Ended}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/load:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: load
      tags: [rows]
      summary: Load files or a query's result, and create the table if need be
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: '#/components/schemas/LoadOptions'}}
          multipart/form-data:
            schema:
              type: object
              properties:
                options: {$ref: '#/components/schemas/LoadOptions'}
                file: {type: array, items: {type: string, contentMediaType: application/octet-stream}}
      responses:
        '200':
          description: Done
          content:
            application/json: {schema: {$ref: '#/components/schemas/Loaded'}}
            application/x-ndjson: {schema: {type: string, description: 'Lines of {progress}, and then {end} or {error}'}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/rows:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: postRows
      tags: [rows]
      summary: Write rows, in a commit that requests share
      parameters:
        - {name: Idempotency-Key, in: header, schema: {type: string}, description: A repeat within 7 days gets the first answer}
        - {name: mode, in: query, schema: {$ref: '#/components/schemas/RowMode'}}
        - {name: key, in: query, schema: {type: string}, description: 'Columns, with commas between'}
        - {name: evolve, in: query, schema: {type: boolean, default: false}}
        - {name: order_by, in: query, schema: {type: string}, description: 'Fields, with commas between'}
        - {name: keep_log, in: query, schema: {type: boolean, default: false}}
        - {name: timezone, in: query, schema: {type: string}}
        - {name: date_order, in: query, schema: {enum: [dmy, mdy, ymd]}}
        - {name: on_error, in: query, schema: {enum: [fail, quarantine]}}
        - {name: missing, in: query, schema: {$ref: '#/components/schemas/Missing'}}
        - {name: encoding, in: query, schema: {type: string}, description: Of JSON that is not UTF-8}
        - {name: run_id, in: query, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {anyOf: [{type: object, additionalProperties: true}, {type: array, items: {type: object, additionalProperties: true}}]}
          application/x-ndjson: {schema: {type: string}}
          application/vnd.apache.arrow.stream: {}
      responses:
        '200':
          description: Committed
          content:
            application/json:
              schema:
                type: object
                required: [snapshot_id, run_id, rows, rows_quarantined, repeated]
                properties:
                  snapshot_id: {$ref: '#/components/schemas/SnapshotIdOrNull'}
                  run_id: {type: [string, 'null']}
                  rows: {type: integer, format: int64}
                  rows_quarantined: {type: integer, format: int64}
                  repeated: {type: boolean}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/replay:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: replayQuarantine
      tags: [rows]
      summary: Load the quarantine's rows that are good by now
      requestBody:
        content:
          application/json:
            schema:
              allOf: [{$ref: '#/components/schemas/RowOptions'}]
              properties:
                where: {type: string}
                mode: {$ref: '#/components/schemas/RowMode'}
                missing: {$ref: '#/components/schemas/Missing'}
                run_id: {type: string}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                allOf: [{$ref: '#/components/schemas/Table'}]
                required: [rows, rows_left, snapshot_id]
                properties:
                  rows: {type: integer, format: int64}
                  rows_left: {type: integer, format: int64}
                  snapshot_id: {$ref: '#/components/schemas/SnapshotIdOrNull'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/delete:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: deleteRows
      tags: [rows]
      summary: Delete rows from main
      parameters: [{$ref: '#/components/parameters/wait_ms'}]
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [where], properties: {where: {type: string}, dry_run: {type: boolean, default: false}}}}}
      responses:
        '200': {description: 'Done, for a dry run or a computed condition. The job has no id', content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}
        '202': {description: Queued, content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/erase:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: eraseRows
      tags: [rows]
      summary: Erase rows from every snapshot and file, or whole dropped tables
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                where: {type: string, description: Required without `dropped`}
                dropped: {type: boolean, default: false, description: Erase all of each dropped table that has this name}
                id: {type: string, description: 'With `dropped`, only this one'}
                dry_run: {type: boolean, default: false}
                override_locks: {type: boolean, default: false}
      responses:
        '202': {description: Queued, content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}
        '200': {description: What a dry run found, content: {application/json: {schema: {$ref: '#/components/schemas/Erasure'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/erase:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    post:
      operationId: eraseRowsByTag
      tags: [rows]
      summary: Erase rows from each table that has a tag
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [where]
              properties:
                where: {type: string}
                tag: {type: string, description: 'KEY or KEY=VALUE, of a table or a column'}
                replica: {type: object, additionalProperties: true, description: 'In place of `tag`, from the server of a replica''s source'}
                dry_run: {type: boolean, default: false}
                override_locks: {type: boolean, default: false}
      responses:
        '202': {description: Queued, content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}
        '200': {description: What a dry run found, content: {application/json: {schema: {$ref: '#/components/schemas/Erasure'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/status:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    get:
      operationId: getBucketStatus
      tags: [maintenance]
      summary: The status of each table, or why it cannot be read
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [tables, drops]
                properties:
                  drops: {type: array, items: {$ref: '#/components/schemas/Drop'}, description: The last ten}
                  tables:
                    type: array
                    items: {anyOf: [{$ref: '#/components/schemas/Status'}, {allOf: [{$ref: '#/components/schemas/Table'}], required: [error], properties: {error: {type: string}}}]}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/status:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    get:
      operationId: getStatus
      tags: [maintenance]
      summary: Files, snapshots, and each job's last and next run
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Status'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/maintain:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: maintain
      tags: [maintenance]
      summary: Run maintenance now
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                only: {enum: [compact, statistics, expire, tier, sweep]}
                grace: {$ref: '#/components/schemas/Duration'}
                dry_run: {type: boolean, default: false}
      responses:
        '202':
          description: Queued
          content:
            application/json:
              schema: {type: object, required: [jobs], properties: {jobs: {type: array, items: {$ref: '#/components/schemas/Job'}}}}
        '200':
          description: What a dry run found
          content:
            application/json:
              schema:
                type: object
                required: [plan]
                properties:
                  plan:
                    type: array
                    items:
                      type: object
                      required: [kind, has_work, reason, notes]
                      properties:
                        kind: {type: string}
                        has_work: {type: boolean}
                        reason: {type: string}
                        notes: {type: array, items: {type: string}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/verify:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: verify
      tags: [maintenance]
      summary: Check the table's files and the audit log
      parameters: [{$ref: '#/components/parameters/wait_ms'}]
      responses:
        '202': {description: Queued, content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/jobs/{id}:
    parameters: [{$ref: '#/components/parameters/id'}]
    get:
      operationId: getJob
      tags: [maintenance]
      summary: A job, once it has ended or the wait is over
      parameters: [{$ref: '#/components/parameters/wait_ms'}]
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/jobs:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    get:
      operationId: listBucketJobs
      tags: [maintenance]
      summary: The bucket's jobs, newest first
      parameters:
        - {name: state, in: query, schema: {$ref: '#/components/schemas/JobState'}}
        - {name: limit, in: query, schema: {type: integer, default: 100, minimum: 0, maximum: 1000}}
        - {name: before, in: query, schema: {type: integer, format: int64}, description: The last page's `next`}
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [jobs, next]
                properties:
                  jobs:
                    type: array
                    items:
                      allOf: [{$ref: '#/components/schemas/Job'}]
                      required: [table]
                      properties:
                        table: {$ref: '#/components/schemas/Table'}
                  next: {type: [integer, 'null'], format: int64, description: 'Only null ends the list, as a page may be short'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/jobs:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    get:
      operationId: listJobs
      tags: [maintenance]
      summary: The table's past jobs
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema: {type: object, required: [jobs], properties: {jobs: {type: array, items: {$ref: '#/components/schemas/Job'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/noncurrent:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    get:
      operationId: listNoncurrent
      tags: [maintenance]
      summary: Files that wait to be swept
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [files]
                properties:
                  files:
                    type: array
                    items:
                      type: object
                      required: [location, size, noncurrent_since, kept_until]
                      properties:
                        location: {type: string}
                        size: {type: integer, format: int64}
                        noncurrent_since: {type: string, format: date-time}
                        kept_until: {type: [string, 'null'], format: date-time}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/defaults:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    get:
      operationId: getBucketDefaults
      tags: [maintenance]
      summary: The settings that the bucket's tables inherit
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Defaults'}}}}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: changeBucketDefaults
      tags: [maintenance]
      summary: Change the settings that the bucket's tables inherit
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/PropertyChange'}}}}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Defaults'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/defaults:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}]
    get:
      operationId: getNamespaceDefaults
      tags: [maintenance]
      summary: The settings that the namespace's tables inherit
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Defaults'}}}}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: changeNamespaceDefaults
      tags: [maintenance]
      summary: Change the settings that the namespace's tables inherit
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/PropertyChange'}}}}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Defaults'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/overview:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    get:
      operationId: getOverview
      tags: [health]
      summary: The bucket's totals, and a page of its tables
      parameters:
        - {name: q, in: query, schema: {type: string}, description: Part of a name}
        - {name: health, in: query, schema: {enum: [failing, warning, ok, unknown]}}
        - {name: sort, in: query, schema: {enum: [health, name, bytes, files, backlog, written], default: health}}
        - {name: offset, in: query, schema: {type: integer, default: 0, minimum: 0}}
        - {name: limit, in: query, schema: {type: integer, default: 100, minimum: 0, maximum: 1000}}
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [table_count, totals, work, healths, matched, tables, drops]
                properties:
                  drops: {type: array, items: {$ref: '#/components/schemas/Drop'}, description: The last ten}
                  table_count: {type: integer, format: int64}
                  totals: {$ref: '#/components/schemas/Figures'}
                  work: {$ref: '#/components/schemas/Work'}
                  healths:
                    type: object
                    required: [failing, warning, ok, unknown]
                    properties:
                      failing: {type: integer, format: int64}
                      warning: {type: integer, format: int64}
                      ok: {type: integer, format: int64}
                      unknown: {type: integer, format: int64}
                  matched: {type: integer, format: int64}
                  tables:
                    type: array
                    items: {allOf: [{$ref: '#/components/schemas/Health'}], required: [limited], properties: {limited: {type: boolean}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/health:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    get:
      operationId: getTableHealth
      tags: [health]
      summary: Problems, advice, figures and cost
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                allOf: [{$ref: '#/components/schemas/Health'}]
                required: [cost]
                properties:
                  cost: {$ref: '#/components/schemas/Cost'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/files:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    get:
      operationId: getFiles
      tags: [health]
      summary: Files by size, and the partitions with the most
      parameters:
        - {name: limit, in: query, schema: {type: integer, default: 100, minimum: 0, maximum: 10000}, description: Of partitions}
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                allOf: [{$ref: '#/components/schemas/Table'}]
                required: [target_file_bytes, histogram, partition_count, partitions]
                properties:
                  target_file_bytes: {type: integer, format: int64}
                  histogram:
                    type: array
                    items:
                      type: object
                      required: [from_bytes, below_bytes, files, bytes]
                      properties:
                        from_bytes: {type: integer, format: int64}
                        below_bytes: {type: [integer, 'null'], format: int64}
                        files: {type: integer, format: int64}
                        bytes: {type: integer, format: int64}
                  partition_count: {type: integer, format: int64}
                  partitions:
                    type: array
                    items:
                      type: object
                      required: [label, spec_id, data_files, data_bytes, records, delete_files, deletes]
                      properties:
                        label: {type: string}
                        spec_id: {type: integer}
                        data_files: {type: integer, format: int64}
                        data_bytes: {type: integer, format: int64}
                        records: {type: integer, format: int64}
                        delete_files: {type: integer, format: int64}
                        deletes: {type: integer, format: int64}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/trend:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    get:
      operationId: getTrend
      tags: [health]
      summary: Counts of files and rows over time
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                allOf: [{$ref: '#/components/schemas/Table'}]
                required: [samples]
                properties:
                  samples:
                    type: array
                    items:
                      type: object
                      required: [at, data_files, delete_files, records, deletes]
                      properties:
                        at: {type: string, format: date-time}
                        data_files: {type: integer, format: int64}
                        delete_files: {type: integer, format: int64}
                        records: {type: integer, format: int64}
                        deletes: {type: integer, format: int64}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/cost:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    get:
      operationId: getCost
      tags: [health]
      summary: Storage and work with their price, the dearest first
      parameters:
        - {name: by, in: query, schema: {type: string, default: table}, description: 'table, namespace or tag:KEY'}
        - {name: limit, in: query, schema: {type: integer, default: 100, minimum: 0}}
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [by, days, groups, group_count, total, tables_unmeasured, prices]
                properties:
                  by: {type: string}
                  days: {type: integer}
                  groups:
                    type: array
                    items:
                      allOf: [{$ref: '#/components/schemas/Cost'}]
                      required: [name, tables]
                      properties:
                        name: {type: [string, 'null'], description: Null for the tables that lack the tag}
                        tables: {type: integer, format: int64}
                  group_count: {type: integer, format: int64}
                  total:
                    allOf: [{$ref: '#/components/schemas/Cost'}]
                    required: [tables]
                    properties:
                      tables: {type: integer, format: int64}
                  tables_unmeasured: {type: integer, format: int64}
                  prices: {$ref: '#/components/schemas/PriceSheet'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/prices:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    get:
      operationId: getPrices
      tags: [health]
      summary: The prices behind the cost
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/PriceSheet'}}}}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: changePrices
      tags: [health]
      summary: Change prices
      requestBody:
        content:
          application/json:
            schema:
              description: A key is a price in the reply, such as own.storage_gb_month.
              type: object
              properties:
                set: {type: object, additionalProperties: {type: [number, string]}}
                unset: {type: array, items: {type: string}}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/PriceSheet'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/streams:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    get:
      operationId: listStreams
      tags: [streams]
      summary: The bucket's streams
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [streams]
                properties:
                  streams: {type: array, items: {$ref: '#/components/schemas/Stream'}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/streams:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: addStream
      tags: [streams]
      summary: Feed the table from topics or files
      description: With `files` or a `registry`, a table that is missing is made.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: '#/components/schemas/RowOptions'}, {$ref: '#/components/schemas/FileOptions'}, {$ref: '#/components/schemas/NewTableOptions'}]
              required: [name]
              properties:
                name: {type: string}
                brokers: {type: string}
                topic: {type: string}
                topic_pattern: {type: string, description: 'A regular expression, in place of `topic`'}
                registry: {type: string, description: A schema registry's URL}
                kafka_columns: {type: array, items: {enum: [key, headers, time, topic, partition, offset]}}
                files: {type: string, description: 'A glob, in place of `brokers` and `topic`'}
                settings: {$ref: '#/components/schemas/Properties', description: 'Those of librdkafka and the registry, or of S3'}
                from: {$ref: '#/components/schemas/StreamStart'}
                commit_every: {$ref: '#/components/schemas/Duration', default: 5s}
                mode: {$ref: '#/components/schemas/RowMode'}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Stream'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/streams:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}]
    post:
      operationId: followDatabase
      tags: [streams]
      summary: Follow a PostgreSQL database into the namespace
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, postgres]
              properties:
                name: {type: string}
                postgres: {type: string, description: A connection string of libpq's}
                settings: {$ref: '#/components/schemas/Properties', description: 'Keywords that it lacks, such as `password`'}
                tables: {type: string, description: 'As in `orders, sales.*, customers(id, city)`'}
                commit_every: {$ref: '#/components/schemas/Duration', default: 500ms}
                format_version: {type: integer, default: 2}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Stream'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/streams/{id}/verify:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/id'}]
    post:
      operationId: verifyStream
      tags: [streams]
      summary: Compare a followed database with its source, at one position of its log
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                tables: {type: array, items: {type: string}}
      responses:
        '200':
          description: Compared
          content:
            application/json:
              schema:
                type: object
                required: [name, position, agrees, tables]
                properties:
                  name: {type: string}
                  position: {type: string}
                  agrees: {type: boolean}
                  tables:
                    type: array
                    items:
                      type: object
                      required: [table, agrees, obstacle, here, at_source]
                      properties:
                        table: {type: string}
                        agrees: {type: boolean}
                        obstacle: {type: [string, 'null'], description: Why it could not be compared}
                        here: {$ref: '#/components/schemas/Tally'}
                        at_source: {$ref: '#/components/schemas/Tally'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/streams/{id}/pause:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/id'}]
    post:
      operationId: pauseStream
      tags: [streams]
      summary: Pause a stream
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Stream'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/streams/{id}/resume:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/id'}]
    post:
      operationId: resumeStream
      tags: [streams]
      summary: Resume a stream, where its table has got to or at another place
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                from: {$ref: '#/components/schemas/StreamStart'}
                skip: {type: string, description: 'Two such places with `..` between them. The records from the first up to the second are left out'}
                tables: {type: array, items: {type: string}, description: 'Of a database, in place of those two: the tables to copy again'}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Stream'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/streams/{id}:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/id'}]
    get:
      operationId: showStream
      tags: [streams]
      summary: A stream
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Stream'}}}}
        default: {$ref: '#/components/responses/Error'}
    delete:
      operationId: removeStream
      tags: [streams]
      summary: Remove a stream
      parameters:
        - {name: force, in: query, schema: {type: boolean}, description: Even if its slot cannot be dropped}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Stream'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/contract:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    get:
      operationId: getContract
      tags: [contracts]
      summary: The contract, and main's verdict
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/TableContract'}}}}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: setContract
      tags: [contracts]
      summary: Set the contract, and check the whole table
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: '#/components/schemas/Contract'}}
          application/yaml: {schema: {$ref: '#/components/schemas/Contract'}}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/TableContract'}}}}
        default: {$ref: '#/components/responses/Error'}
    delete:
      operationId: removeContract
      tags: [contracts]
      summary: Remove the contract and the ref `trusted`
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Table'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/contract/check:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: checkContract
      tags: [contracts]
      summary: Wait for the verdict on the newest snapshot
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/TableContract'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/contract/diff:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: diffContract
      tags: [contracts]
      summary: Class a change of schema, without making it
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: '#/components/schemas/ColumnChanges'}]
              properties:
                schema: {type: object, additionalProperties: true, description: 'In Iceberg''s JSON, in place of the changes'}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                allOf: [{$ref: '#/components/schemas/Table'}]
                required: [changes, has_contract, refused]
                properties:
                  changes:
                    type: array
                    items: {allOf: [{$ref: '#/components/schemas/SchemaChange'}], required: [allowed], properties: {allowed: {type: boolean}}}
                  has_contract: {type: boolean}
                  refused: {type: [string, 'null']}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/whoami:
    get:
      operationId: whoAmI
      tags: [access]
      summary: The caller
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [name, groups]
                properties:
                  name: {type: string}
                  groups: {type: array, items: {type: string}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/scoped-keys:
    post:
      operationId: deriveKeys
      tags: [access]
      summary: The caller's keys, narrowed to a scope
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [scope], properties: {scope: {type: string, enum: [read-only, no-drop]}}}}}
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [scope, access_key, secret_key]
                properties:
                  scope: {type: string, enum: [read-only, no-drop]}
                  access_key: {type: string}
                  secret_key: {type: string}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/users:
    get:
      operationId: listUsers
      tags: [access]
      summary: The users
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema: {type: object, required: [users], properties: {users: {type: array, items: {$ref: '#/components/schemas/User'}}}}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: addUser
      tags: [access]
      summary: Add a user
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string}
                groups: {type: array, items: {type: string}}
                oidc: {type: boolean, default: false}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/UserWithKeys'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/users/{id}:
    parameters: [{$ref: '#/components/parameters/id'}]
    delete:
      operationId: removeUser
      tags: [access]
      summary: Remove a user
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Removed'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/users/{id}/rotate:
    parameters: [{$ref: '#/components/parameters/id'}]
    post:
      operationId: rotateKeys
      tags: [access]
      summary: Give a user new keys, and end the old ones
      requestBody: {content: {application/json: {schema: {type: object, properties: {grace: {$ref: '#/components/schemas/Duration'}}}}}}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/UserWithKeys'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/users/{id}/revoke:
    parameters: [{$ref: '#/components/parameters/id'}]
    post:
      operationId: revokeKeys
      tags: [access]
      summary: End a user's keys
      requestBody:
        content: {application/json: {schema: {type: object, properties: {key: {type: string, description: Only this access key}}}}}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/User'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/groups:
    get:
      operationId: listGroups
      tags: [access]
      summary: The groups
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [groups]
                properties:
                  groups: {type: array, items: {$ref: '#/components/schemas/Group'}}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: addGroup
      tags: [access]
      summary: Add a group
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [name], properties: {name: {type: string}}}}}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Group'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/groups/{id}:
    parameters: [{$ref: '#/components/parameters/id'}]
    delete:
      operationId: removeGroup
      tags: [access]
      summary: Remove a group
      parameters:
        - {name: lift_limits, in: query, schema: {$ref: '#/components/schemas/LiftLimits'}}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Removed'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/groups/{id}/members:
    parameters: [{$ref: '#/components/parameters/id'}]
    post:
      operationId: changeMembers
      tags: [access]
      summary: Add and remove members
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                add: {type: array, items: {type: string}}
                remove: {type: array, items: {type: string}}
                lift_limits: {$ref: '#/components/schemas/LiftLimits'}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                allOf: [{$ref: '#/components/schemas/Group'}]
                required: [notices]
                properties:
                  notices: {type: array, items: {type: string}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/grants:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    get:
      operationId: listGrants
      tags: [access]
      summary: The caller's grants, and those on what it is an admin of
      parameters:
        - {name: principal, in: query, schema: {type: string}}
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [grants]
                properties:
                  grants: {type: array, items: {$ref: '#/components/schemas/Grant'}}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: grant
      tags: [access]
      summary: Give a user or group a level
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: '#/components/schemas/Target'}]
              required: [principal, level]
              properties:
                principal: {type: string}
                level: {$ref: '#/components/schemas/Level'}
                tag: {type: string, description: KEY or KEY=VALUE}
                rows: {type: string, description: A condition}
                columns: {type: array, items: {type: string}}
                masks: {type: array, items: {type: string}, description: Each COLUMN=MASK}
                replace: {type: boolean, description: 'Keep none of the earlier limits, as lift_limits also does'}
                lift_limits: {$ref: '#/components/schemas/LiftLimits'}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                allOf: [{$ref: '#/components/schemas/Grant'}]
                required: [notices]
                properties:
                  replaced: {$ref: '#/components/schemas/Grant'}
                  notices: {type: array, items: {type: string}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/grants/revoke:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    post:
      operationId: revoke
      tags: [access]
      summary: Take grants back
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: '#/components/schemas/Target'}]
              required: [principal]
              properties:
                principal: {type: string}
                level: {$ref: '#/components/schemas/Level'}
                tag: {type: string}
                lift_limits: {$ref: '#/components/schemas/LiftLimits'}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [revoked, notices]
                properties:
                  revoked: {type: array, items: {$ref: '#/components/schemas/Grant'}}
                  notices: {type: array, items: {type: string}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/grants/explain:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    post:
      operationId: explainAccess
      tags: [access]
      summary: Say whether someone may do something, and why
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: '#/components/schemas/Target'}]
              required: [principal, action]
              properties:
                principal: {type: string}
                action: {type: string, description: 'A level, or an action such as GetTableData'}
                groups: {type: array, items: {type: string}, description: As an issuer's token would claim}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [principal, allowed, checks, limits]
                properties:
                  principal: {type: string}
                  allowed: {type: boolean}
                  checks:
                    type: array
                    items:
                      type: object
                      required: [action, allowed, reason]
                      properties:
                        action: {type: string}
                        allowed: {type: boolean}
                        reason: {type: string}
                  limits: {type: array, items: {$ref: '#/components/schemas/Grant'}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/replication:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    post:
      operationId: changeBucketReplication
      tags: [replication]
      summary: Change where the bucket's tables are copied to
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/RuleChange'}}}}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Rule'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/replication:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: changeTableReplication
      tags: [replication]
      summary: Change where the table is copied to
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/RuleChange'}}}}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Rule'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/promote:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: promoteReplica
      tags: [replication]
      summary: Make a replica writable for good
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Table'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/import:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/namespace'}, {$ref: '#/components/parameters/table'}]
    post:
      operationId: importTable
      tags: [import]
      summary: Make the table from files that the server reads, bring it up to date, or cut it over
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: '#/components/schemas/ImportOptions'}]
              properties:
                source: {type: string, description: An absolute path or an s3 URI. A table that follows its source needs none}
                format: {enum: [parquet, delta, hudi, paimon, iceberg]}
                types: {type: object, additionalProperties: {type: string}, description: Of the columns in folders' names}
      responses:
        '200':
          description: Done
          content:
            application/json: {schema: {$ref: '#/components/schemas/Imported'}}
            application/x-ndjson: {schema: {type: string, description: 'Lines of {progress}, and then {end} or {error}'}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/import:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    post:
      operationId: importCatalog
      tags: [import]
      summary: Import each table and view of another catalog. One that fails does not stop the others
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: '#/components/schemas/ImportOptions'}]
              required: [catalog]
              properties:
                catalog: {type: string, description: 'The URL of an Iceberg REST catalog, or glue'}
                namespaces: {type: array, items: {type: string}, description: 'Only these, and those in them'}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [catalog, dry_run, failed, tables, views]
                properties:
                  catalog: {type: string}
                  dry_run: {type: boolean}
                  failed: {type: integer}
                  tables: {type: array, items: {$ref: '#/components/schemas/Imported'}}
                  views: {type: array, items: {$ref: '#/components/schemas/Imported'}}
            application/x-ndjson: {schema: {type: string, description: 'Lines of {progress}, and then {end} or {error}'}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/locations:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    get:
      operationId: listLocations
      tags: [import]
      summary: The folders from which tables of this bucket may be imported
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Locations'}}}}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: changeLocations
      tags: [import]
      summary: Allow a folder, or stop allowing it
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                allow: {type: string}
                remove: {type: string}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Locations'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/sessions:
    get:
      operationId: listSessions
      tags: [rows]
      summary: This server's SQL sessions, of all users and protocols
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: object, required: [sessions], properties: {sessions: {type: array, items: {$ref: '#/components/schemas/SqlSession'}}}}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/sessions/{id}:
    parameters: [{$ref: '#/components/parameters/id'}]
    delete:
      operationId: endSession
      tags: [rows]
      summary: End an SQL session by its number
      responses:
        '204': {description: It is ending}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/peers:
    get:
      operationId: listPeers
      tags: [replication]
      summary: The servers that can hold replicas
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Peers'}}}}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: putPeer
      tags: [replication]
      summary: Add or change a peer
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, url, access_key, secret_key]
              properties:
                name: {type: string}
                url: {type: string}
                access_key: {type: string}
                secret_key: {type: string}
                allow_plain_http: {type: boolean, default: false}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Peers'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/peers/{id}:
    parameters: [{$ref: '#/components/parameters/id'}]
    delete:
      operationId: removePeer
      tags: [replication]
      summary: Remove a peer
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Peers'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/replicas:
    parameters: [{$ref: '#/components/parameters/bucket'}]
    post:
      operationId: openReplica
      tags: [replication]
      summary: Find or stage a replica. A source calls this on its peer
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [namespace, name, source]
              properties:
                namespace: {type: array, items: {type: string}}
                name: {type: string}
                source: {type: string, description: The source's ARN}
                id: {type: string}
      responses:
        '200':
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [id, location, version, snapshots]
                properties:
                  id: {type: string}
                  location: {type: string}
                  version: {type: integer, format: int64}
                  snapshots: {type: array, items: {$ref: '#/components/schemas/SnapshotId'}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/buckets/{bucket}/replicas/{id}:
    parameters: [{$ref: '#/components/parameters/bucket'}, {$ref: '#/components/parameters/id'}]
    post:
      operationId: updateReplica
      tags: [replication]
      summary: Publish what was copied. A source calls this on its peer
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [version, incoming]
              properties:
                version: {type: integer, format: int64, description: The replica's}
                incoming: {type: string, description: A metadata file in the replica's location}
      responses:
        '200': {description: Done, content: {application/json: {schema: {type: object}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/volumes:
    get:
      operationId: listVolumes
      tags: [volumes]
      summary: The volumes that the caller may read
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: object, required: [volumes], properties: {volumes: {type: array, items: {$ref: '#/components/schemas/Volume'}}}}}}}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: createVolume
      tags: [volumes]
      summary: Make a volume
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string}
                quota: {type: string, examples: [500GB, none]}
                adopt: {type: boolean, default: false, description: Take the objects that are at its location already}
                unencrypted: {type: boolean, default: false, description: Needed on a server that encrypts its tables}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Volume'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/volumes/{id}:
    parameters: [{$ref: '#/components/parameters/id'}]
    get:
      operationId: getVolume
      tags: [volumes]
      summary: A volume, by its name or id
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Volume'}}}}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: changeVolume
      tags: [volumes]
      summary: Change its quota, or count its files again
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                quota: {type: string, examples: [500GB, none]}
                recount: {type: boolean, default: false}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Volume'}}}}
        default: {$ref: '#/components/responses/Error'}
    delete:
      operationId: deleteVolume
      tags: [volumes]
      summary: Delete it, with its grants
      parameters:
        - {name: force, in: query, schema: {type: boolean}, description: 'Even if it has files'}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Volume'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/volumes/{id}/entries:
    parameters: [{$ref: '#/components/parameters/id'}]
    get:
      operationId: listEntries
      tags: [volumes]
      summary: What is directly in a folder, in the byte order of the paths
      parameters:
        - {$ref: '#/components/parameters/path'}
        - {$ref: '#/components/parameters/mount'}
        - {name: after, in: query, schema: {type: string}, description: 'The last name of the page before, with a slash if it is a folder''s'}
        - {name: limit, in: query, schema: {type: integer, default: 1000, maximum: 100000}, description: 'A page with fewer is the last'}
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: object, required: [entries], properties: {entries: {type: array, items: {$ref: '#/components/schemas/Entry'}}}}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/volumes/{id}/entry:
    parameters: [{$ref: '#/components/parameters/id'}]
    get:
      operationId: getEntry
      tags: [volumes]
      summary: The file of that path, or else the folder
      parameters:
        - {$ref: '#/components/parameters/path'}
        - {$ref: '#/components/parameters/mount'}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Entry'}}}}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: changeEntry
      tags: [volumes]
      summary: Set attributes. A folder that is missing is made
      parameters:
        - {$ref: '#/components/parameters/path'}
        - {$ref: '#/components/parameters/mount'}
        - {$ref: '#/components/parameters/mode'}
        - {$ref: '#/components/parameters/owner'}
        - {$ref: '#/components/parameters/group'}
        - {$ref: '#/components/parameters/modified_ns'}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Entry'}}}}
        default: {$ref: '#/components/responses/Error'}
    delete:
      operationId: removeEntry
      tags: [volumes]
      summary: Remove a file or an empty folder, if it is there
      parameters:
        - {$ref: '#/components/parameters/path'}
        - {$ref: '#/components/parameters/mount'}
      responses:
        '200': {description: Done, content: {application/json: {schema: {type: object}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/volumes/{id}/move:
    parameters: [{$ref: '#/components/parameters/id'}]
    post:
      operationId: moveEntry
      tags: [volumes]
      summary: Rename a file or a folder, and give the files whose version has changed by that
      parameters:
        - {$ref: '#/components/parameters/path'}
        - {$ref: '#/components/parameters/mount'}
        - {$ref: '#/components/parameters/resent'}
        - {name: to, in: query, schema: {type: string}, description: 'The new path'}
        - {name: replace, in: query, schema: {type: boolean}, description: 'Take the place of a file or an empty folder'}
      responses:
        '200': {description: Done, content: {application/json: {schema: {type: object, required: [versions], properties: {versions: {type: array, items: {type: object, properties: {path: {type: string}, before: {type: string}, after: {type: string}}}}}}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/volumes/{id}/changes:
    parameters: [{$ref: '#/components/parameters/id'}]
    get:
      operationId: watchVolume
      tags: [volumes]
      summary: The paths that others have changed through firn
      parameters:
        - {$ref: '#/components/parameters/mount'}
        - {name: cursor, in: query, schema: {type: integer}, description: 'From the reply before'}
        - {name: wait_ms, in: query, schema: {type: integer, maximum: 2000}, description: 'Wait for a change, and take a lease. 0 gives the lease up'}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/VolumeChanges'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/volumes/{id}/content:
    parameters: [{$ref: '#/components/parameters/id'}]
    get:
      operationId: getContent
      tags: [volumes]
      summary: Up to 16 MB of a file
      parameters:
        - {$ref: '#/components/parameters/path'}
        - {$ref: '#/components/parameters/mount'}
        - {name: version, in: query, schema: {type: string}, description: '409 if it has another'}
        - {name: offset, in: query, schema: {type: integer}, description: 'In bytes'}
        - {name: length, in: query, schema: {type: integer}, description: 'With a version, the file must have that many'}
      responses:
        '200': {description: OK, content: {application/octet-stream: {}}}
        default: {$ref: '#/components/responses/Error'}
    put:
      operationId: putContent
      tags: [volumes]
      summary: Store a file of up to 16 MB
      parameters:
        - {$ref: '#/components/parameters/path'}
        - {$ref: '#/components/parameters/mount'}
        - {$ref: '#/components/parameters/replaces'}
        - {$ref: '#/components/parameters/aside'}
        - {$ref: '#/components/parameters/mode'}
        - {$ref: '#/components/parameters/owner'}
        - {$ref: '#/components/parameters/group'}
        - {$ref: '#/components/parameters/modified_ns'}
        - {$ref: '#/components/parameters/resent'}
        - {name: link, in: query, schema: {type: boolean}, description: 'The body is a symbolic link''s target'}
      requestBody: {content: {application/octet-stream: {}}}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Entry'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/volumes/{id}/contents:
    parameters: [{$ref: '#/components/parameters/id'}]
    post:
      operationId: getContents
      tags: [volumes]
      summary: Several small files. For each comes a byte that is 1 if it has that version, and then `size` bytes
      parameters:
        - {$ref: '#/components/parameters/mount'}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [files]
              properties:
                files:
                  type: array
                  maxItems: 1000
                  items: {type: object, required: [path, version, size], properties: {path: {type: string}, version: {type: string}, size: {type: integer}}}
      responses:
        '200': {description: Done, content: {application/octet-stream: {}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/volumes/{id}/uploads:
    parameters: [{$ref: '#/components/parameters/id'}]
    post:
      operationId: beginUpload
      tags: [volumes]
      summary: Start on a larger file
      parameters:
        - {$ref: '#/components/parameters/path'}
        - {$ref: '#/components/parameters/mount'}
      responses:
        '200': {description: Done, content: {application/json: {schema: {type: object, required: [upload], properties: {upload: {type: string}}}}}}
        default: {$ref: '#/components/responses/Error'}
    put:
      operationId: putPart
      tags: [volumes]
      summary: Store a part. Each but the last has 16 MB
      parameters:
        - {$ref: '#/components/parameters/path'}
        - {$ref: '#/components/parameters/mount'}
        - {$ref: '#/components/parameters/upload'}
        - {name: part, in: query, schema: {type: integer, minimum: 1, maximum: 10000}, description: 'Its number'}
        - {name: version, in: query, schema: {type: string}, description: 'In place of a body, copy the part from this version of the file'}
        - {name: length, in: query, schema: {type: integer}, description: 'Of that copy'}
      requestBody: {content: {application/octet-stream: {}}}
      responses:
        '200': {description: Done, content: {application/json: {schema: {type: object}}}}
        default: {$ref: '#/components/responses/Error'}
    delete:
      operationId: abortUpload
      tags: [volumes]
      summary: Drop an upload
      parameters:
        - {$ref: '#/components/parameters/path'}
        - {$ref: '#/components/parameters/mount'}
        - {$ref: '#/components/parameters/upload'}
      responses:
        '200': {description: Done, content: {application/json: {schema: {type: object}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/volumes/{id}/uploads/finish:
    parameters: [{$ref: '#/components/parameters/id'}]
    post:
      operationId: finishUpload
      tags: [volumes]
      summary: Make the parts the file
      parameters:
        - {$ref: '#/components/parameters/path'}
        - {$ref: '#/components/parameters/mount'}
        - {$ref: '#/components/parameters/upload'}
        - {name: size, in: query, schema: {type: integer}, description: 'Of the whole'}
        - {$ref: '#/components/parameters/replaces'}
        - {$ref: '#/components/parameters/aside'}
        - {$ref: '#/components/parameters/mode'}
        - {$ref: '#/components/parameters/owner'}
        - {$ref: '#/components/parameters/group'}
        - {$ref: '#/components/parameters/modified_ns'}
      responses:
        '200': {description: Done, content: {application/json: {schema: {$ref: '#/components/schemas/Entry'}}}}
        default: {$ref: '#/components/responses/Error'}
components:
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: A token from /iceberg/v1/oauth/tokens or the issuer, or ACCESS_KEY:SECRET_KEY. SigV4 for any service but s3 works too.
  parameters:
    wait_ms: {name: wait_ms, in: query, schema: {type: integer, default: 0, minimum: 0, maximum: 30000}, description: How long to wait for the job's end}
    bucket: {name: bucket, in: path, required: true, schema: {type: string}, description: A table bucket's name}
    namespace: {name: namespace, in: path, required: true, schema: {type: string}, description: With %1F between its levels}
    table: {name: table, in: path, required: true, schema: {type: string}, description: The table's name}
    id: {name: id, in: path, required: true, schema: {type: string}, description: 'A job''s or replica''s id, or the name of anything else'}
    path: {name: path, in: query, schema: {type: string}, description: 'Empty for the top'}
    mount: {name: mount, in: query, schema: {type: string}, description: 'The caller''s own id for a mount, which is not told of its own changes'}
    upload: {name: upload, in: query, schema: {type: string}, description: 'From beginUpload'}
    replaces: {name: replaces, in: query, schema: {type: string}, description: 'The version that the writer started from, or empty for none. With another there, it is a conflict'}
    aside: {name: aside, in: query, schema: {enum: [conflict, always]}, description: 'When to store it under a new name beside the file. Without it a conflict is a 409'}
    resent: {name: resent, in: query, schema: {type: boolean}, description: 'An earlier try may have landed'}
    mode: {name: mode, in: query, schema: {type: integer}, description: 'Permission bits, in decimal'}
    owner: {name: owner, in: query, schema: {type: integer}, description: 'A user id, or -1 for whoever mounts the volume'}
    group: {name: group, in: query, schema: {type: integer}, description: 'A group id, or -1'}
    modified_ns: {name: modified_ns, in: query, schema: {type: integer}, description: 'Since 1970'}
  responses:
    Error:
      description: |
        400 the request is wrong, 401 no valid keys, 403 not allowed, 404 not found, 406 not supported, 409 it exists or has changed,
        413 too large, 422 an Idempotency-Key was reused, 429 send it again later. After a 5xx a change may have been made.
      content: {application/json: {schema: {$ref: '#/components/schemas/Error'}}}
  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [message, type, code]
          properties:
            message: {type: string, description: 'The cause and any remedy, as the command `firn` shows them'}
            parts: {$ref: '#/components/schemas/MessageParts'}
            type: {type: string, description: Such as NoSuchTableException}
            code: {type: integer, description: The HTTP status}
            request_id: {type: string, description: As in X-Request-Id and the log}
    MessageParts:
      description: |
        A message in parts, whose texts add up to the whole. A part may be what the message is about, or an option or a command
        that it advises. A client can put those in its own words, and show the other parts as they are.
      type: array
      items:
        type: object
        required: [text]
        properties:
          text: {type: string}
          subject: {enum: [namespace, table, view, column, file], description: What the text is the name of}
          option: {type: string, description: 'A flag of a command or of the server, without its dashes', examples: [date-order]}
          value: {type: string, description: "The option's value, if the message names one"}
          command: {type: string, examples: [firn table history]}
    Properties: {type: object, additionalProperties: {type: string}}
    Duration: {type: string, examples: [90s, 12h, 7d]}
    SnapshotId: {type: integer, format: int64, description: 'It needs all 64 bits, so do not read it as a double'}
    SnapshotIdOrNull: {anyOf: [{$ref: '#/components/schemas/SnapshotId'}, {type: 'null'}]}
    Bucket:
      type: object
      required: [version, url, region, arn, bucket, storage_bucket, storage_prefix]
      properties:
        version: {type: string, description: firn's}
        url: {type: string}
        region: {type: string}
        arn: {type: string}
        bucket: {type: string}
        storage_bucket: {type: string}
        storage_prefix: {type: string}
    Table:
      type: object
      required: [bucket, namespace, name, id, location]
      properties:
        bucket: {type: string}
        namespace: {type: array, items: {type: string}}
        name: {type: string}
        id: {type: string, description: Never reused}
        location: {type: string}
    Drop:
      allOf: [{$ref: '#/components/schemas/Table'}]
      required: [kind, dropped_at, kept_until, may_undrop, name_is_taken]
      properties:
        kind: {enum: [table, view]}
        dropped_at: {type: string, format: date-time}
        kept_until: {type: [string, 'null'], format: date-time}
        may_undrop: {type: boolean, description: Whether the caller may}
        name_is_taken: {type: boolean}
    Facts:
      type: object
      required: [owner, description, tags]
      properties:
        owner: {type: [string, 'null']}
        description: {type: [string, 'null']}
        tags: {$ref: '#/components/schemas/Properties'}
    BranchState:
      type: object
      required: [snapshot_id, committed_at, rows]
      properties:
        snapshot_id: {$ref: '#/components/schemas/SnapshotId'}
        committed_at: {type: string, format: date-time}
        rows: {type: [integer, 'null'], format: int64, description: 'Null if a count would take long, as with equality deletes'}
    Description:
      description: A reader with limits gets only the required fields.
      allOf: [{$ref: '#/components/schemas/Table'}, {$ref: '#/components/schemas/Facts'}]
      required: [limited, columns, column_tags, masks, unreviewed_columns, inherited_tags]
      properties:
        limited: {type: boolean}
        notices: {type: array, items: {type: string}, description: What a change to the table has to say}
        columns:
          type: array
          items:
            type: object
            required: [id, name, type, required, doc]
            properties:
              id: {type: integer}
              name: {type: string}
              type: {type: string}
              required: {type: boolean}
              doc: {type: [string, 'null']}
        column_tags: {type: object, additionalProperties: {$ref: '#/components/schemas/Properties'}}
        masks: {type: object, additionalProperties: {enum: [last4, hash, 'null']}}
        unreviewed_columns: {type: array, items: {type: string}, description: They read as null under masks by tag}
        inherited_tags: {$ref: '#/components/schemas/Properties'}
        uuid: {type: string}
        format_version: {type: integer}
        metadata_location: {type: string}
        updated_at: {type: string, format: date-time}
        current_snapshot_id: {$ref: '#/components/schemas/SnapshotIdOrNull'}
        partition_by:
          type: array
          items:
            type: object
            required: [name, column, transform]
            properties:
              name: {type: string}
              column: {type: string}
              transform: {type: string}
        sort_by:
          type: array
          items:
            type: object
            required: [column, transform, descending, nulls_first]
            properties:
              column: {type: string}
              transform: {type: string}
              descending: {type: boolean}
              nulls_first: {type: boolean}
        refs:
          type: array
          items:
            type: object
            required: [name, type, snapshot_id]
            properties:
              name: {type: string}
              type: {enum: [tag, branch]}
              snapshot_id: {$ref: '#/components/schemas/SnapshotId'}
        properties: {$ref: '#/components/schemas/Properties'}
        locks:
          type: array
          items:
            type: object
            required: [snapshot_id, until, locked_by, reason]
            properties:
              snapshot_id: {$ref: '#/components/schemas/SnapshotId'}
              until: {type: string, format: date-time}
              locked_by: {type: string}
              reason: {type: string}
    Job:
      type: object
      required: [id, kind, trigger, state, reason, error, error_parts, started_at, finished_at, duration_ms, files_in, bytes_in, files_out, bytes_out, records, details, bytes_done, bytes_planned, waits_for]
      properties:
        id: {type: string}
        kind: {type: string, description: Such as compact or verify}
        trigger: {enum: [requested, automatic]}
        state: {$ref: '#/components/schemas/JobState'}
        reason: {type: string}
        error: {type: [string, 'null']}
        error_parts: {$ref: '#/components/schemas/MessageParts'}
        started_at: {type: string, format: date-time}
        finished_at: {type: [string, 'null'], format: date-time}
        duration_ms: {type: [integer, 'null'], format: int64}
        files_in: {type: integer, format: int64}
        bytes_in: {type: integer, format: int64}
        files_out: {type: integer, format: int64}
        bytes_out: {type: integer, format: int64}
        records: {type: integer, format: int64}
        details:
          type: object
          description: The other fields depend on the kind of job.
          properties:
            summary: {type: string, description: What the job did}
          additionalProperties: true
        bytes_done: {type: integer, format: int64}
        bytes_planned: {type: integer, format: int64}
        waits_for: {type: [string, 'null'], description: 'What holds a queued or running job up, in words that follow "waiting for"'}
    Erasure:
      type: object
      description: An erasure's receipt also has these fields.
      required: [refs, files_rewritten, snapshots_expired, tables, left, survives, warnings]
      properties:
        tag: {type: string}
        refs:
          type: array
          items: {type: object, required: [name, rows], properties: {name: {type: string}, rows: {type: integer, format: int64}}}
        files_rewritten: {type: integer, format: int64}
        snapshots_expired: {type: integer, format: int64}
        tables:
          type: array
          items:
            type: object
            required: [location, role]
            properties:
              name: {type: string}
              location: {type: string}
              role: {enum: [table, dropped, replica, quarantine, changes, deleted_keys]}
              rows: {type: integer, format: int64}
              files_rewritten: {type: integer, format: int64}
              snapshots_expired: {type: integer, format: int64}
              files_removed: {type: integer, format: int64}
        left: {type: array, items: {$ref: '#/components/schemas/ErasurePlace'}, description: What has refused}
        survives: {type: array, items: {$ref: '#/components/schemas/ErasurePlace'}, description: What is not firn's to change}
        warnings: {type: array, items: {type: string}}
    ErasurePlace: {type: object, required: [location, why], properties: {location: {type: string}, why: {type: string}}}
    JobState: {enum: [queued, running, succeeded, skipped, failed, cancelled, interrupted]}
    Outlook:
      type: object
      required: [kind, due_at, reason]
      properties:
        kind: {type: string}
        due_at: {type: [string, 'null'], format: date-time, description: Null if none is planned}
        reason: {type: string}
    Finding: {type: object, required: [kind, text], properties: {kind: {type: string}, text: {type: string}}}
    Findings:
      type: object
      required: [health, problems, quarantine, advice]
      properties:
        health: {enum: [failing, warning, ok, unknown]}
        problems: {type: array, items: {$ref: '#/components/schemas/Finding'}}
        quarantine:
          type: [object, 'null']
          required: [table, rows]
          properties: {table: {type: string}, rows: {type: integer, format: int64}}
        advice: {type: array, items: {$ref: '#/components/schemas/Finding'}}
    ImportOptions:
      type: object
      properties:
        in_place: {type: boolean, default: false}
        follow: {type: boolean, default: false}
        every: {type: string, default: 10s}
        cut_over: {type: boolean, default: false}
        dry_run: {type: boolean, default: false}
        quick: {type: boolean, default: false, description: Reconcile without reading the rows}
        convert: {type: boolean, default: false, description: Rewrite the files that Iceberg readers would get wrong}
        history: {type: integer, description: The most versions to bring}
        format_version: {enum: [2, 3]}
        timezone: {type: string, description: Of partition values that name none}
        with: {type: object, additionalProperties: {type: string}, description: How to reach the source}
    Imported:
      type: object
      required: [name, outcome]
      properties:
        name: {type: string}
        outcome: {enum: [imported, updated, unchanged, planned, failed]}
        error: {type: string}
        source: {type: string}
        format: {type: string}
        position: {type: string, description: 'What the source was at, such as a version'}
        in_place: {type: boolean}
        follows: {type: boolean}
        snapshots: {type: integer, description: Added}
        files: {type: integer, description: Of the current snapshot}
        rows: {type: integer, format: int64}
        files_copied: {type: integer}
        bytes_copied: {type: integer, format: int64}
        files_converted: {type: integer}
        files_read: {type: integer, description: To reconcile}
        totals_from: {type: string, description: Where the source records the totals that the files agree with}
        partition_by: {type: array, items: {type: string}}
        columns:
          type: array
          description: With nulls and bounds where every row was read
          items:
            type: object
            required: [name, type]
            properties: {name: {type: string}, type: {type: string}, nulls: {type: integer, format: int64}, min: {type: string}, max: {type: string}}
        notes: {type: array, items: {type: string}}
    Locations: {type: object, required: [locations], properties: {locations: {type: array, items: {type: string}}}}
    Status:
      allOf: [{$ref: '#/components/schemas/Table'}, {$ref: '#/components/schemas/Findings'}]
      required: [data_files, data_bytes, small_files, delete_files, delete_bytes, records, deletes, partitions, snapshots, current_snapshot_id, running_job, last_job, next_job,
        maintenance, reported_by_engines, storage_class, cold_files, replica_of, replication, skipped, streams, quality, import, delta_mirror]
      properties:
        data_files: {type: integer, format: int64}
        data_bytes: {type: integer, format: int64}
        small_files: {type: integer, format: int64}
        delete_files: {type: integer, format: int64}
        delete_bytes: {type: integer, format: int64}
        records: {type: integer, format: int64}
        deletes: {type: integer, format: int64}
        partitions: {type: integer, format: int64}
        snapshots: {type: integer, format: int64}
        current_snapshot_id: {$ref: '#/components/schemas/SnapshotIdOrNull'}
        running_job: {anyOf: [{$ref: '#/components/schemas/Job'}, {type: 'null'}]}
        last_job: {anyOf: [{$ref: '#/components/schemas/Job'}, {type: 'null'}]}
        next_job: {$ref: '#/components/schemas/Outlook'}
        maintenance:
          type: array
          items:
            allOf: [{$ref: '#/components/schemas/Outlook'}]
            required: [enabled, last_job]
            properties:
              enabled: {type: boolean}
              last_job: {anyOf: [{$ref: '#/components/schemas/Job'}, {type: 'null'}]}
        reported_by_engines: {type: object, additionalProperties: {type: integer, format: int64}}
        storage_class: {enum: [STANDARD, INTELLIGENT_TIERING]}
        cold_files: {type: integer, format: int64}
        replica_of: {type: [string, 'null'], description: The source's ARN}
        import:
          type: [object, 'null']
          required: [source, format, position, in_place, imported_at, follows, checked_at, error]
          properties:
            source: {type: string}
            format: {type: string}
            position: {type: string}
            in_place: {type: boolean}
            imported_at: {type: string, format: date-time}
            follows: {type: boolean}
            checked_at: {type: [string, 'null'], format: date-time, description: When it was last in step}
            error: {type: [string, 'null']}
        delta_mirror:
          type: [object, 'null']
          required: [state, location, version, snapshot_id, reason]
          properties:
            state: {enum: [current, pending, behind]}
            location: {type: string}
            version: {type: [integer, 'null'], format: int64}
            snapshot_id: {$ref: '#/components/schemas/SnapshotIdOrNull'}
            reason: {type: [string, 'null'], description: Why it is behind}
        replication:
          type: array
          items:
            type: object
            required: [destination, state, lag_ms, copied_at, error, error_parts]
            properties:
              destination: {type: string}
              state: {enum: [pending, completed, failed]}
              lag_ms: {type: integer, format: int64}
              copied_at: {type: [string, 'null'], format: date-time}
              error: {type: [string, 'null']}
              error_parts: {$ref: '#/components/schemas/MessageParts'}
        skipped: {type: array, items: {type: string}, description: 'What compaction leaves out, and why'}
        streams: {type: array, items: {$ref: '#/components/schemas/Stream'}}
        quality: {anyOf: [{$ref: '#/components/schemas/Quality'}, {type: 'null'}]}
    Figures:
      type: object
      required: [data_files, data_bytes, small_files, damaged_files, delete_files, delete_bytes, records, deletes, partitions, manifests, backlog_bytes, snapshots, objects,
        history_bytes, noncurrent_bytes]
      properties:
        data_files: {type: integer, format: int64}
        data_bytes: {type: integer, format: int64}
        small_files: {type: integer, format: int64}
        damaged_files: {type: integer, format: int64}
        delete_files: {type: integer, format: int64}
        delete_bytes: {type: integer, format: int64}
        records: {type: integer, format: int64}
        deletes: {type: integer, format: int64}
        partitions: {type: integer, format: int64}
        manifests: {type: integer, format: int64}
        backlog_bytes: {type: integer, format: int64}
        snapshots: {type: integer, format: int64}
        objects: {type: integer, format: int64}
        history_bytes: {type: integer, format: int64}
        noncurrent_bytes: {type: integer, format: int64}
    Health:
      allOf: [{$ref: '#/components/schemas/Table'}, {$ref: '#/components/schemas/Findings'}]
      required: [figures, written_at, stream_lag, replication_lag_ms, passes_checks]
      properties:
        figures: {anyOf: [{$ref: '#/components/schemas/Figures'}, {type: 'null'}]}
        written_at: {type: [string, 'null'], format: date-time}
        stream_lag: {type: [integer, 'null'], format: int64, description: In records}
        replication_lag_ms: {type: [integer, 'null'], format: int64}
        passes_checks: {type: [boolean, 'null']}
    Work:
      type: object
      required: [get_requests, put_requests, files_compacted, files_written, bytes_compacted, bytes_sorted, bytes_swept]
      properties:
        get_requests: {type: integer, format: int64}
        put_requests: {type: integer, format: int64}
        files_compacted: {type: integer, format: int64}
        files_written: {type: integer, format: int64}
        bytes_compacted: {type: integer, format: int64}
        bytes_sorted: {type: integer, format: int64}
        bytes_swept: {type: integer, format: int64}
    Charges:
      type: object
      required: [storage, requests, monitoring, compaction, total]
      properties:
        storage: {type: number}
        requests: {type: number}
        monitoring: {type: number}
        compaction: {type: number}
        total: {type: number}
    Cost:
      allOf: [{$ref: '#/components/schemas/Work'}]
      required: [live_bytes, history_bytes, noncurrent_bytes, objects, own, s3_tables]
      properties:
        live_bytes: {type: integer, format: int64}
        history_bytes: {type: integer, format: int64}
        noncurrent_bytes: {type: integer, format: int64}
        objects: {type: integer, format: int64}
        own: {$ref: '#/components/schemas/Charges'}
        s3_tables: {$ref: '#/components/schemas/Charges'}
    Prices:
      type: object
      required: [storage_gb_month, put_per_1000, get_per_1000, objects_per_1000_month, compaction_per_1000_files, compaction_gb, sorted_compaction_gb]
      properties:
        storage_gb_month: {type: number}
        put_per_1000: {type: number}
        get_per_1000: {type: number}
        objects_per_1000_month: {type: number}
        compaction_per_1000_files: {type: number}
        compaction_gb: {type: number}
        sorted_compaction_gb: {type: number}
    PriceSheet:
      type: object
      required: [own, s3_tables]
      properties:
        own: {$ref: '#/components/schemas/Prices'}
        s3_tables: {$ref: '#/components/schemas/Prices'}
    Defaults:
      type: object
      required: [own, effective]
      properties:
        own: {$ref: '#/components/schemas/Properties'}
        effective: {$ref: '#/components/schemas/Properties'}
    PropertyChange:
      type: object
      properties:
        set: {$ref: '#/components/schemas/Properties'}
        unset: {type: array, items: {type: string}}
    ColumnChanges:
      type: object
      properties:
        add_columns: {type: array, items: {type: string}, description: Each NAME TYPE}
        drop_columns: {type: array, items: {type: string}}
        rename_columns: {type: array, items: {type: string}, description: Each OLD=NEW}
        widen_columns: {type: array, items: {type: string}, description: Each NAME TYPE}
    SchemaChange:
      type: object
      required: [class, change]
      properties:
        class: {enum: [compatible, review, breaking]}
        change: {type: string}
    QueryColumn: {type: object, required: [name, type], properties: {name: {type: string}, type: {type: string}}}
    QueryRow:
      description: An object by column, or with `text` an array.
      anyOf: [{type: object, additionalProperties: true}, {type: array, items: {type: [string, 'null']}}]
    QueryLine:
      description: Each line has one of these fields. First comes `columns`, then a `row` for each row, and last `end` or `error`.
      type: object
      properties:
        columns: {type: array, items: {$ref: '#/components/schemas/QueryColumn'}}
        row: {$ref: '#/components/schemas/QueryRow'}
        end:
          type: object
          required: [row_count, snapshots]
          properties:
            row_count: {type: integer, format: int64}
            snapshots: {type: array, items: {$ref: '#/components/schemas/SnapshotRead'}}
            command: {type: string, description: 'Such as INSERT, unless it was a query'}
            rows_changed: {type: integer, format: int64}
            notices: {type: array, items: {type: string}}
        error: {type: object, additionalProperties: true, description: As in an Error}
    SqlSession:
      type: object
      required: [number, user, protocol, peer, bucket, opened_at, state, since, transaction_since]
      properties:
        number: {type: integer, description: What `pg_backend_pid()` gives}
        user: {type: string}
        protocol: {enum: [postgres, http]}
        peer: {type: string}
        bucket: {type: string}
        opened_at: {type: string, format: date-time}
        state: {enum: [idle, idle in a transaction, running]}
        since: {type: string, format: date-time}
        transaction_since: {type: [string, 'null'], format: date-time}
    SqlParameters:
      description: A list of values for `?` or `$1`, or an object for `$name`
      oneOf: [{type: array, items: {}}, {type: object, additionalProperties: true}]
    SnapshotRead:
      type: object
      required: [bucket, table, snapshot_id]
      properties:
        bucket: {type: string}
        table: {type: string}
        snapshot_id: {$ref: '#/components/schemas/SnapshotIdOrNull'}
    Lineage:
      allOf: [{$ref: '#/components/schemas/SnapshotRead'}]
      required: [snapshots, ends]
      properties:
        snapshots:
          type: array
          items:
            type: object
            required: [id, committed_at, operation, engine, run_id, rows_added, files, file_count, stream, requests, inputs]
            properties:
              id: {$ref: '#/components/schemas/SnapshotId'}
              committed_at: {type: string, format: date-time}
              operation: {type: string}
              engine: {type: [string, 'null']}
              run_id: {type: [string, 'null']}
              rows_added: {description: This and the next four are as the writer stated them}
              files: {type: array, items: {}}
              file_count: {}
              stream: {}
              requests: {}
              inputs: {type: array, items: {$ref: '#/components/schemas/Lineage'}}
        ends: {enum: [expired, limit, shown, hidden, null], description: Why the list stops short}
    RowOptions:
      type: object
      properties:
        key: {type: array, items: {type: string}}
        evolve: {type: boolean, default: false}
        order_by: {type: array, items: {type: string}}
        keep_log: {type: boolean, default: false}
        timezone: {type: string}
        date_order: {enum: [dmy, mdy, ymd]}
    RowMode: {enum: [append, upsert, cdc]}
    Missing: {enum: [keep, 'null'], description: What an upsert does with the columns that its rows lack}
    FileOptions:
      type: object
      properties:
        missing: {$ref: '#/components/schemas/Missing'}
        on_error: {enum: [fail, quarantine]}
        types: {type: array, items: {type: string}, description: Each NAME=TYPE}
        format: {enum: [csv, tsv, json, jsonl, parquet, orc]}
        encoding: {type: string}
        delimiter: {type: string}
        quote: {type: string}
        header: {type: boolean}
        skip_lines: {type: integer}
        keep_names: {type: boolean, default: false}
        decimal: {enum: [., ',']}
        nulls: {type: array, items: {type: string}}
        folder_columns: {type: boolean, default: true}
        source_column: {type: string}
        backslash_escapes: {type: boolean, default: false}
    NewTableOptions:
      type: object
      properties:
        partition_by: {type: string}
        sort_by: {type: string}
        format_version: {type: integer}
    LoadOptions:
      description: As the flags of `firn load`.
      allOf: [{$ref: '#/components/schemas/RowOptions'}, {$ref: '#/components/schemas/FileOptions'}, {$ref: '#/components/schemas/NewTableOptions'}]
      properties:
        query: {type: string, description: In place of files}
        namespace: {type: string, description: For the query's bare names}
        mode: {enum: [append, overwrite, upsert, cdc], default: append}
        where: {type: string, description: The rows to overwrite}
        force: {type: boolean, default: false}
        skip_loaded: {type: boolean, default: false}
        max_bad_rows: {type: string, description: 'The share that an overwrite or upsert may quarantine, as in 25%'}
        set: {$ref: '#/components/schemas/Properties'}
        branch: {type: string, default: main}
        only_partitions: {type: boolean, default: false}
        run_id: {type: string}
    Loaded:
      type: object
      required: [bucket, table, mode, created, run_id, snapshot_id, rows_added, rows_removed, rows_superseded, rows_quarantined, quarantine_table, files_written, bytes_written,
        sources, snapshots, notices, notice_parts]
      properties:
        bucket: {type: string}
        table: {type: string}
        mode: {enum: [append, overwrite, upsert, cdc]}
        created: {type: boolean}
        run_id: {type: string}
        snapshot_id: {$ref: '#/components/schemas/SnapshotIdOrNull'}
        rows_added: {type: integer, format: int64}
        rows_removed: {type: integer, format: int64}
        rows_superseded: {type: integer, format: int64}
        rows_quarantined: {type: integer, format: int64}
        quarantine_table: {type: [string, 'null']}
        files_written: {type: integer, format: int64}
        bytes_written: {type: integer, format: int64}
        sources:
          type: array
          items:
            type: object
            required: [name, sha256, bytes, rows, skipped]
            properties:
              name: {type: string}
              sha256: {type: string}
              bytes: {type: integer, format: int64}
              rows: {type: integer, format: int64}
              skipped: {type: boolean}
        snapshots: {type: array, items: {$ref: '#/components/schemas/SnapshotRead'}}
        notices: {type: array, items: {type: string}}
        notice_parts: {type: array, items: {$ref: '#/components/schemas/MessageParts'}, description: Each notice in parts}
    StreamStart:
      type: string
      description: "`earliest` (the default of a new stream), `latest`, a time, or offsets by partition as in `0:17,1:40`"
    Tally:
      type: [object, 'null']
      required: [rows, checksum]
      properties:
        rows: {type: integer, format: int64}
        checksum: {type: string}
    Stream:
      type: object
      required: [name, kind, source, namespace, table, commit_every_ms, state, paused_by_rollback, since, lag, rate, error, error_parts]
      properties:
        name: {type: string}
        kind: {enum: [postgres, kafka, topics, files]}
        source: {type: string, description: 'The database, topic, pattern or glob, without secrets'}
        namespace: {type: string}
        table: {type: [string, 'null'], description: Null for a database}
        brokers: {type: string}
        topic: {type: string}
        parent: {type: [string, 'null'], description: The stream whose pattern has matched the topic}
        options: {allOf: [{$ref: '#/components/schemas/RowOptions'}, {$ref: '#/components/schemas/FileOptions'}], properties: {mode: {$ref: '#/components/schemas/RowMode'}}}
        rate: {type: integer, format: int64, description: 'Changes, records or rows a second'}
        lag_ms: {type: integer, format: int64, description: The age of the database's oldest change that is not committed}
        lag_bytes: {type: integer, format: int64, description: Of the database's log}
        slot: {type: string}
        retained_bytes: {type: integer, format: int64, description: The log that the database keeps for the slot}
        waits_for: {type: [string, 'null']}
        tables:
          type: array
          items:
            type: object
            required: [table, source, state, reason, copied]
            properties:
              table: {type: string}
              source: {type: string}
              state: {enum: [copying, following, stopped]}
              reason: {type: [string, 'null']}
              copied:
                type: [object, 'null']
                required: [rows, parts_done, parts]
                properties: {rows: {type: integer, format: int64}, parts_done: {type: integer}, parts: {type: integer}}
        left_out:
          type: array
          items: {type: object, required: [source, reason], properties: {source: {type: string}, reason: {type: string}}}
        set_aside_count: {type: integer, format: int64}
        set_aside:
          type: array
          description: The first 20 files that could not be loaded
          items: {type: object, required: [file, reason], properties: {file: {type: string}, reason: {type: string}}}
        notices: {type: array, items: {type: string}}
        commit_every_ms: {type: integer, format: int64}
        state: {enum: [starting, running, failing, paused, removed]}
        paused_by_rollback: {type: boolean}
        since: {type: [string, 'null'], format: date-time}
        lag: {type: [integer, 'null'], format: int64, description: In records or files}
        offsets: {type: [object, 'null'], additionalProperties: {type: integer, format: int64}, description: 'The next to read, by partition'}
        skipped:
          type: object
          description: By partition, the offsets that are left out, from `first` up to but without `end`
          additionalProperties: {type: object, required: [first, end], properties: {first: {type: integer, format: int64}, end: {type: integer, format: int64}}}
        error: {type: [string, 'null']}
        error_parts: {$ref: '#/components/schemas/MessageParts'}
    Contract:
      type: object
      properties:
        owner: {type: string}
        description: {type: string}
        key: {anyOf: [{type: string}, {type: array, items: {type: string}}]}
        freshness: {$ref: '#/components/schemas/Duration'}
        schema_changes: {enum: [none, compatible, review, breaking], default: compatible}
        webhook: {type: string}
        checks: {type: array, items: {type: object, additionalProperties: true}, description: See docs/contracts.md}
    Verdict:
      type: object
      required: [status, failures, checked_at]
      properties:
        status: {enum: [passed, failed, skipped, pending, empty]}
        failures:
          type: array
          items: {type: object, required: [check, why], properties: {check: {type: string}, why: {type: string}}}
        checked_at: {type: [string, 'null'], format: date-time}
    Quality:
      allOf: [{$ref: '#/components/schemas/Verdict'}]
      required: [snapshot_id, trusted_snapshot_id, owner, stale, written_at, error, webhook_error]
      properties:
        snapshot_id: {$ref: '#/components/schemas/SnapshotIdOrNull'}
        trusted_snapshot_id: {$ref: '#/components/schemas/SnapshotIdOrNull'}
        owner: {type: [string, 'null']}
        stale: {type: boolean}
        written_at: {type: [string, 'null'], format: date-time}
        error: {type: [string, 'null']}
        webhook_error: {type: [string, 'null']}
    TableContract:
      allOf: [{$ref: '#/components/schemas/Table'}]
      required: [contract, set_by, set_at, quality]
      properties:
        contract: {$ref: '#/components/schemas/Contract'}
        set_by: {type: string}
        set_at: {type: string, format: date-time}
        quality: {$ref: '#/components/schemas/Quality'}
    Volume:
      type: object
      required: [name, id, location, files, bytes, quota_bytes, may_write, max_path_bytes, created_at]
      properties:
        name: {type: string}
        id: {type: string}
        location: {type: string}
        files: {type: integer}
        bytes: {type: integer}
        quota_bytes: {type: [integer, 'null']}
        may_write: {type: boolean, description: Whether the caller may}
        max_path_bytes: {type: integer}
        created_at: {type: string, format: date-time}
    Entry:
      type: object
      required: [name, kind, size, mode, modified_ns]
      properties:
        name: {type: string}
        kind: {enum: [file, folder, link]}
        size: {type: integer}
        version: {type: string, description: Changes with the bytes}
        mode: {type: integer}
        owner: {type: integer}
        group: {type: integer}
        modified_ns: {type: integer}
        target: {type: string, description: Of a link}
    VolumeChanges:
      type: object
      required: [volume, cursor, changes, lease_ms]
      properties:
        volume: {$ref: '#/components/schemas/Volume'}
        cursor: {type: integer}
        changes:
          type: array
          items: {type: object, properties: {path: {type: string}, deep: {type: boolean, description: All below it may have changed too}}}
        lease_ms: {type: integer, description: 'For so long after the request, a change is answered only once this mount has asked for what follows it'}
    Level: {enum: [read, write, admin, limit]}
    LiftLimits: {type: boolean, description: 'Without it, a change that lifts limits or a Deny is answered with 409'}
    Target:
      description: Give exactly one of these, or a `tag` where that is taken.
      type: object
      properties:
        table: {type: string, description: namespace.table}
        namespace: {type: string}
        volume: {type: string}
        scope: {enum: [bucket, all, audit]}
    Grant:
      type: object
      required: [principal, level, scope, bucket, 'on', limited, rows, columns, masks, granted_at, granted_by]
      properties:
        principal: {type: string}
        level: {$ref: '#/components/schemas/Level'}
        scope: {enum: [all, audit, bucket, namespace, table, tag, volume]}
        bucket: {type: [string, 'null']}
        'on': {type: string}
        limited: {type: boolean}
        rows: {type: [string, 'null']}
        columns: {type: array, items: {type: string}}
        masks: {type: array, items: {type: string}}
        granted_at: {type: string, format: date-time}
        granted_by: {type: string}
    User:
      type: object
      required: [name, created_at, oidc, groups, keys]
      properties:
        name: {type: string}
        created_at: {type: string, format: date-time}
        oidc: {type: boolean}
        groups: {type: array, items: {type: string}}
        keys:
          type: array
          items:
            type: object
            required: [access_key, created_at, expires_at]
            properties:
              access_key: {type: string}
              created_at: {type: string, format: date-time}
              expires_at: {type: [string, 'null'], format: date-time}
    UserWithKeys:
      description: The secret is shown this once. An issuer's user gets no keys.
      allOf: [{$ref: '#/components/schemas/User'}]
      properties:
        access_key: {type: string}
        secret_key: {type: string}
    Group:
      type: object
      required: [name, created_at, members, token_members]
      properties:
        token_members: {type: array, items: {type: string}, description: Those whose tokens have claimed it while it had limits}
        name: {type: string}
        created_at: {type: string, format: date-time}
        members: {type: array, items: {type: string}}
    Removed:
      type: object
      required: [name, removed, notices]
      properties:
        name: {type: string}
        removed: {type: boolean}
        notices: {type: array, items: {type: string}}
    RuleChange:
      description: Each destination is BUCKET, PEER/BUCKET or an ARN.
      type: object
      properties:
        add: {type: array, items: {type: string}}
        remove: {type: array, items: {type: string}}
    Rule:
      type: object
      required: [destinations]
      properties:
        destinations: {type: array, items: {type: string}, description: ARNs}
    Peers:
      type: object
      required: [peers]
      properties:
        peers:
          type: array
          items:
            type: object
            required: [name, url, access_key]
            properties:
              name: {type: string}
              url: {type: string}
              access_key: {type: string}
