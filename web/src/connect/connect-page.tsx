import { bucketPath } from "../api/client";
import { useApi } from "../api/use-api";
import { useParam, withParams } from "../lib/router";
import { Loaded } from "../ui/feedback";
import { Card, Choices, Details, Page } from "../ui/layout";
import { CodeBlock } from "../ui/text";
import { RECIPES, type BucketInfo } from "./recipes";

export function EngineSettings() {
  const info = useApi<BucketInfo>(bucketPath());
  const engine = useParam("engine");
  const recipe = RECIPES.find((each) => each.client === engine) ?? RECIPES[0];
  const choices = RECIPES.map((each) => ({
    label: each.label,
    href: withParams({ engine: each.client }),
    isCurrent: each === recipe,
  }));
  return (
    <div class="card-body stack">
      <Choices label="Engine" look="segments" items={choices} />
      <Loaded from={info}>
        {(data) => <CodeBlock label="settings" text={recipe.write(data)} />}
      </Loaded>
      <p class="muted small">
        Put your keys in place of <code>ACCESS_KEY</code> and <code>SECRET_KEY</code>, or run{" "}
        <code>firn connect {recipe.client}</code>, which fills them in.
      </p>
    </div>
  );
}

export function ConnectPage() {
  const info = useApi<BucketInfo & { version: string }>(bucketPath());
  return (
    <Page title="Connect" note="An engine needs only the catalog's address and a key pair">
      <Card title="Settings for your engine">
        <EngineSettings />
      </Card>
      <Card title="This server">
        <Loaded from={info}>
          {(data) => (
            <Details
              items={[
                ["Iceberg REST catalog", <code>{data.url}/iceberg</code>],
                ["Warehouse", <code>{data.bucket}</code>],
                ["S3 and S3 Tables", <code>{data.url}</code>],
                ["Table bucket ARN", <code>{data.arn}</code>],
                ["MCP, for agents", <code>{data.url}/mcp</code>],
                ["Prometheus", <code>{data.url}/metrics</code>],
                ["Version", data.version],
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}
