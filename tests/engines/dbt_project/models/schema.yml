sources:
  - name: raw
    schema: raw
    tables: [{ name: orders }]
models:
  - name: orders
    description: Orders, cleaned
    columns:
      - name: id
        description: The key
        data_tests: [unique, not_null]
      - name: country
        data_tests:
          - relationships: { arguments: { to: ref('countries'), field: code } }
  - name: customers
    description: What each has spent
    columns:
      - name: email
        description: In lower case
