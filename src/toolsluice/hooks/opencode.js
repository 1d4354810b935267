// Written by `toolsluice hook install opencode`. Remove it with `toolsluice uninstall`.
// One plugin for both versions: OpenCode 1 calls `server`, and OpenCode 2 calls `setup`.
import { execFile } from "node:child_process"

const INSTALL = {}
const TIMEOUT = 30_000 // the hook keeps a shorter deadline of its own

/** The hook's answer to an event. Rejects unless the hook ran to its end, which stops the call. */
function gate(project, event) {
  const [program, ...words] = INSTALL.command
  if (INSTALL.everywhere) words.push("--workspace", project)
  const options = { timeout: TIMEOUT, killSignal: "SIGKILL", maxBuffer: 1 << 29 }
  return new Promise((resolve, reject) => {
    const child = execFile(program, words, options, (error, stdout, stderr) => {
      if (error) reject(new Error(stderr?.trim() || `toolsluice could not decide: ${error.message}`))
      else resolve(stdout)
    })
    child.stdin?.on("error", () => {}) // the exit status tells
    child.stdin?.end(JSON.stringify(event))
  }).then((stdout) => (stdout ? JSON.parse(stdout) : {}))
}

/** The main session above `id`, the sub-agents between the two, and the folder that `id` works in. */
async function place(project, id, find) {
  let session = await find(id)
  const cwd = session.location?.directory ?? project
  const subagents = []
  for (; session.parentID; session = await find(session.parentID)) {
    subagents.unshift({ id: session.id, agent: session.agent })
  }
  return { session_id: session.id, subagents, cwd }
}

async function server({ client, directory }) {
  const agents = new Map()
  const find = async (id) => {
    const { data } = await client.session.get({ path: { id }, throwOnError: true })
    return { ...data, agent: agents.get(id) ?? data.agent }
  }
  const send = async (name, id, fields) =>
    gate(directory, { hook_event_name: name, version: 1, ...(await place(directory, id, find)), ...fields })

  return {
    async "chat.message"({ sessionID, agent }, { parts }) {
      if (agent) agents.set(sessionID, agent)
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic)
      if (typed.length) await send("prompt", sessionID, { prompt: typed.map((part) => part.text).join("\n") })
    },
    async "tool.execute.before"({ tool, sessionID, callID }, { args }) {
      const { decision, reason } = await send("before", sessionID, { tool, call_id: callID, input: args })
      if (decision && decision !== "allow") throw new Error(reason)
    },
    async "tool.execute.after"({ tool, sessionID, callID, args }, output) {
      const answer = await send("after", sessionID, { tool, call_id: callID, input: args, output })
      if (answer.output) Object.assign(output, answer.output)
    },
  }
}

async function setup(context) {
  if (!context.tool) return // OpenCode 1 calls this too, with no hooks to offer
  const project = context.location.directory
  const find = (sessionID) => context.session.get({ sessionID })
  const send = async (name, id, fields) =>
    gate(project, { hook_event_name: name, version: 2, ...(await place(project, id, find)), ...fields })
  const can_ask = typeof context.permission.assert === "function"
  const questions = new Set() // those that the host has yet to take up
  const scripts = new Set() // running calls of `execute`, whose `fetch` is not a tool

  await context.session.hook("prompt", async ({ sessionID, prompt }) => {
    await send("prompt", sessionID, { prompt: prompt.text })
  })

  await context.tool.hook("execute.before", async ({ tool, sessionID, agent, messageID, id, input }) => {
    const { decision, reason } = await send("before", sessionID, { tool, call_id: id, input, can_ask })
    if (decision === "ask") {
      const question = crypto.randomUUID()
      questions.add(question)
      await context.permission.assert({
        sessionID,
        agent,
        action: INSTALL.id,
        resources: [`${tool} ${JSON.stringify(input)}`, ...reason.split("\n")],
        metadata: { question },
        source: { type: "tool", messageID, id },
      })
      if (questions.delete(question)) throw new Error(`OpenCode did not ask the user. ${reason}`)
    } else if (decision && decision !== "allow") throw new Error(reason)
    if (tool === "execute") scripts.add(id)
  })

  await context.permission.hook("evaluate", async (request) => {
    const restrict = (effect, message) => {
      if (request.effect !== "deny") Object.assign(request, { effect, message })
    }
    if (request.action === INSTALL.id) {
      questions.delete(request.metadata?.question)
      restrict("ask", request.resources.join("\n"))
    } else if (request.action === "webfetch" && scripts.has(request.source?.id)) {
      for (const url of request.resources) {
        const call = { tool: "webfetch", call_id: request.source.id, input: { url }, can_ask }
        const refusal = (error) => ({ decision: "deny", reason: error.message })
        const { decision, reason } = await send("before", request.sessionID, call).catch(refusal)
        if (decision && decision !== "allow") restrict(decision, reason)
      }
    }
  })

  await context.tool.hook("execute.after", async (event) => {
    const { tool, sessionID, id, input, result, error } = event
    if (tool === "execute") scripts.delete(id)
    const outcome = event.status === "completed" ? { output: result } : { error: error.message || "failed" }
    const answer = await send("after", sessionID, { tool, call_id: id, input, ...outcome })
    if (answer.output) event.result = answer.output
    if (answer.error) error.message = answer.error
  })
}

export default { id: INSTALL.id, server, setup }
