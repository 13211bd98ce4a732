openapi: 3.1.0
info:
  title: catalogd
  version: v1
  description: Reads the content of ClusterCatalogs. Every GET route also answers HEAD.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - url: https://{address}/catalogs/{catalog}/api/v1
    variables:
      address: {default: catalogd-service.olmv1-system.svc}
      catalog: {default: operatorhubio, description: The ClusterCatalog's name.}
security:
  - bearer: []
  - header: []
paths:
  /all:
    get:
      operationId: getAll
      summary: Every blob, one a line. The ETag of the plain bytes is the quoted content digest.
      parameters:
        - {name: Range, in: header, schema: {type: string}, example: bytes=0-99}
      responses:
        "200": {$ref: "#/components/responses/Blobs"}
        "206": {description: The range that was asked for., content: {application/jsonl: {}}}
        "304": {$ref: "#/components/responses/NotModified"}
        default: {$ref: "#/components/responses/Refusal"}
  /metas:
    get:
      operationId: getMetas
      summary: The blobs whose keys equal all the given values.
      parameters:
        - {name: schema, in: query, schema: {type: string}, example: olm.bundle}
        - {name: package, in: query, schema: {type: string}, example: kite}
        - {name: name, in: query, schema: {type: string}, example: kite.v1.0.0}
      responses:
        "200": {$ref: "#/components/responses/Blobs"}
        "304": {$ref: "#/components/responses/NotModified"}
        default: {$ref: "#/components/responses/Refusal"}
  /packages:
    get:
      operationId: listPackages
      summary: Summaries of packages, by name, or best first when searching.
      parameters:
        - {name: q, in: query, description: Words that must all match., schema: {type: string}, example: kite}
        - name: limit
          in: query
          description: The page's size. More than 1000 counts as 1000.
          schema: {type: integer, minimum: 1, default: 100}
          example: 1
        - {name: continue, in: query, description: From the previous page., schema: {type: string}}
      responses:
        "200":
          description: One page.
          headers: &headers
            ETag: {required: true, schema: {type: string}}
            Last-Modified: {required: true, schema: {type: string}}
            X-Catalogd-Digest:
              description: The content that the reply was made from.
              required: true
              schema: {type: string, pattern: "^sha256:[0-9a-f]{64}$"}
          content: {application/json: {schema: {$ref: "#/components/schemas/Page"}}}
        "304": {$ref: "#/components/responses/NotModified"}
        default: {$ref: "#/components/responses/Refusal"}
  /packages/{package}:
    get:
      operationId: getPackage
      summary: All blobs of one package. The ETag depends on those bytes alone.
      parameters:
        - {$ref: "#/components/parameters/Package"}
        - name: view
          in: query
          description: Leaves out what resolution does not read.
          schema: {type: string, enum: [resolve]}
          example: resolve
      responses:
        "200": {$ref: "#/components/responses/Blobs"}
        "304": {$ref: "#/components/responses/NotModified"}
        default: {$ref: "#/components/responses/Refusal"}
  /packages/{package}/icon:
    get:
      operationId: getIcon
      summary: The package's icon.
      parameters:
        - {$ref: "#/components/parameters/Package"}
      responses:
        "200":
          description: The image.
          headers:
            <<: *headers
            Content-Security-Policy: {required: true, schema: {type: string}}
          content:
            image/png: {}
            image/svg+xml: {}
            image/jpeg: {}
            image/gif: {}
            image/webp: {}
            application/octet-stream: {}
        "304": {$ref: "#/components/responses/NotModified"}
        default: {$ref: "#/components/responses/Refusal"}
  /providers:
    get:
      operationId: listProviders
      summary: The bundles that provide an API, or have a label, or have a type of property.
      parameters:
        - {name: group, in: query, schema: {type: string}, example: kite.example.com}
        - {name: version, in: query, schema: {type: string}, example: v1}
        - {name: kind, in: query, schema: {type: string}, example: Kite}
        - {name: label, in: query, description: Excludes the others., schema: {type: string}, example: lts}
        - {name: property, in: query, description: Excludes the others., schema: {type: string}, example: olm.gvk}
      responses:
        "200":
          description: The bundles, in the catalog's order.
          headers: *headers
          content: {application/json: {schema: {$ref: "#/components/schemas/Providers"}}}
        "304": {$ref: "#/components/responses/NotModified"}
        default: {$ref: "#/components/responses/Refusal"}
  /graphql:
    post:
      operationId: query
      summary: A GraphQL query, against a schema that is derived from the catalog's blobs.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [query]
              properties:
                query: {type: string}
                variables: {type: object}
                operationName: {type: string}
            example: {query: "{ olmpackages { name } }"}
      responses:
        "200":
          description: The result, or what is wrong with the query.
          content:
            application/json:
              schema:
                type: object
                properties:
                  data: {type: [object, "null"]}
                  errors: {type: array, items: {type: object, required: [message]}}
        default: {$ref: "#/components/responses/Refusal"}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    header: {type: apiKey, in: header, name: X-Catalogd-Token}
  parameters:
    Package: {name: package, in: path, required: true, schema: {type: string}, example: kite}
  responses:
    Blobs:
      description: Blobs as compact JSON with sorted keys, one a line, in the catalog's order.
      headers: *headers
      content: {application/jsonl: {}}
    NotModified:
      description: What the client has is current.
      headers: *headers
    Refusal:
      description: >-
        One line that says why. 400 a malformed name or parameter, 401 no valid token, 403 no permission,
        404 no such catalog, package or icon, 405 another method, 408 a slow body, 410 the catalog changed between pages,
        412 a failed precondition, 413 a body over 1 MiB, 416 a range past the end, 429 too many unknown
        tokens, 503 no content on this replica yet, no API server to check the token, or too many
        unread replies.
      content: {text/plain: {}}
  schemas:
    Page:
      type: object
      required: [packages, total]
      additionalProperties: false
      properties:
        packages: {type: array, items: {$ref: "#/components/schemas/Summary"}}
        total: {type: integer, description: Matches on all pages.}
        continue: {type: string, description: Absent on the last page.}
    Summary:
      type: object
      required: [name, displayName, description, provider, categories, keywords, defaultChannel, channels, hasIcon]
      additionalProperties: false
      properties:
        name: {type: string}
        displayName: {type: string}
        description: {type: string}
        provider: {type: string}
        categories: {type: array, items: {type: string}}
        keywords: {type: array, items: {type: string}}
        defaultChannel: {type: string}
        channels: {type: array, items: {$ref: "#/components/schemas/Channel"}}
        hasIcon: {type: boolean}
        deprecation: {type: string}
    Channel:
      type: object
      required: [name, head, version, entries]
      additionalProperties: false
      properties:
        name: {type: string}
        head: {type: string, description: The bundle that nothing replaces or skips.}
        version: {type: string, description: The head's version.}
        entries: {type: integer}
        deprecation: {type: string}
    Providers:
      type: object
      required: [providers]
      additionalProperties: false
      properties:
        providers:
          type: array
          items:
            type: object
            required: [package, bundle]
            additionalProperties: false
            properties:
              package: {type: string}
              bundle: {type: string}
