import { Plus, Users } from "lucide-preact";

import { post, remove } from "../api/client";
import { useApi } from "../api/use-api";
import { NONE } from "../lib/format";
import { Action } from "../ui/dialog";
import { Loaded } from "../ui/feedback";
import { Field, splitList } from "../ui/fields";
import { Card, Empty } from "../ui/layout";
import { List } from "../ui/list";
import type { Values } from "../ui/use-task";

interface Group {
  name: string;
  members: string[];
}

function Controls({ group: { name, members } }: { group: Group }) {
  const path = `/groups/${encodeURIComponent(name)}`;
  const change = async (values: Values) => {
    const wanted = splitList(values("members"));
    const { notices } = await post<{ notices: string[] }>(`${path}/members`, {
      add: wanted.filter((each) => !members.includes(each)),
      remove: members.filter((each) => !wanted.includes(each)),
    });
    return { text: `Changed the members of ${name}`, notices };
  };
  const removeGroup = async () => {
    const { notices } = await remove<{ notices: string[] }>(path);
    return { text: `Removed ${name}`, notices };
  };
  return (
    <>
      <Action
        label="Members"
        look="subtle"
        title={`Members of ${name}`}
        confirm="Save"
        onSubmit={change}
      >
        <Field
          label="Users"
          name="members"
          defaultValue={members.join(", ")}
          placeholder="ann, bob"
        />
      </Action>
      <Action
        label="Remove"
        look="subtle"
        title={`Remove the group ${name}?`}
        confirm="Remove"
        danger
        onSubmit={removeGroup}
      >
        <p>Its members lose its grants, and the limits that those set. This cannot be undone.</p>
      </Action>
    </>
  );
}

export function GroupsCard() {
  const list = useApi<{ groups: Group[] }>("/groups");
  const add = async (values: Values) => {
    await post("/groups", { name: values("name") });
    return { text: `Added the group ${values("name")}` };
  };
  const adder = (
    <Action label="Add a group" icon={Plus} title="Add a group" confirm="Add" onSubmit={add}>
      <Field label="Name" name="name" required />
    </Action>
  );
  return (
    <Card title="Groups" actions={adder}>
      <Loaded from={list}>
        {({ groups }) => (
          <List
            stacks
            rows={groups}
            keyOf={(group) => group.name}
            empty={
              <Empty icon={Users} title="No groups">
                A grant to a group holds for each of its members.
              </Empty>
            }
            columns={[
              { head: "Name", look: "roomy strong", cell: (group) => group.name },
              { head: "Members", look: "wide", cell: (group) => group.members.join(", ") || NONE },
              { head: "Actions", look: "actions", cell: (group) => <Controls group={group} /> },
            ]}
          />
        )}
      </Loaded>
    </Card>
  );
}
