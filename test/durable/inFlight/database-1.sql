PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE troupe_format (version integer primary key);
INSERT INTO troupe_format VALUES(1);
CREATE TABLE troupe_runs (
    run_id text primary key, execution text not null, agent_id text not null, request text not null, state text not null,
    outcome text, attempt integer not null, due integer not null, cancelling integer not null,
    created_at double precision not null, updated_at double precision not null
  );
INSERT INTO troupe_runs VALUES('model','4bdd1f1d-6127-4efb-b8a5-8bfff9426a88','depot','{"input":"Hi","history":[],"limits":{"metadata":{}},"context":"model"}','running',NULL,1,0,0,1748736008263.0,1748736008263.0);
INSERT INTO troupe_runs VALUES('count','dcb6a80c-11ec-4368-93b9-948c8b0aa598','depot','{"input":"Hi","history":[],"limits":{"metadata":{}},"context":"count"}','running',NULL,1,0,0,1748736009702.0,1748736009702.0);
INSERT INTO troupe_runs VALUES('ship','949d3748-40be-45ea-9b6e-80f2055f7d2e','depot','{"input":"Hi","history":[],"limits":{"metadata":{}},"context":"ship"}','running',NULL,1,0,0,1748736010363.0,1748736010363.0);
INSERT INTO troupe_runs VALUES('deadline','ec028fba-cd74-4d27-979c-71a47920628e','depot','{"input":"Hi","history":[],"limits":{"metadata":{}},"context":"deadline","deadline":1748739611218}','running',NULL,1,0,0,1748736011219.0,1748736011219.0);
CREATE TABLE troupe_notes (run_id text not null, name text not null, value text not null, primary key (run_id, name));
INSERT INTO troupe_notes VALUES('model','claim 0/0.0.0','true');
INSERT INTO troupe_notes VALUES('model','claim 0/0.2.0','true');
INSERT INTO troupe_notes VALUES('count','claim 0/0.0.0','true');
INSERT INTO troupe_notes VALUES('ship','claim 0/0.0.0','true');
INSERT INTO troupe_notes VALUES('ship','claim 0/0.2.0','true');
INSERT INTO troupe_notes VALUES('deadline','claim 0/0.0.0','true');
INSERT INTO troupe_notes VALUES('deadline','asked 0/0.2.0:approval','"QDUYBMCDpljUBSTY"');
CREATE TABLE troupe_requests (
    run_id text not null, id text not null, position integer not null, request text not null, answer text,
    primary key (run_id, id)
  );
INSERT INTO troupe_requests VALUES('deadline','0/0.2.0:approval',9,'{"kind":"approval","id":"0/0.2.0:approval","path":["depot"],"question":"Allow ship to run with {}?","tool":"ship","input":{}}',NULL);
CREATE TABLE troupe_events (
    run_id text not null, position integer not null, id text not null, event text not null, primary key (run_id, position)
  );
INSERT INTO troupe_events VALUES('model',0,'rOUoYW6bGBS3lJY7.0','{"_tag":"AgentStarted","agentId":"depot","input":[{"type":"text","text":"Hi"}],"key":"0","path":["depot"],"at":1748736008667}');
INSERT INTO troupe_events VALUES('model',1,'P5OmHDqEyuDCbv3D.0','{"_tag":"ToolStarted","name":"pack","input":{},"key":"0/0.0.0","parentKey":"0","path":["depot"],"at":1748736008915}');
INSERT INTO troupe_events VALUES('model',2,'L4hQuWO79Q0kBaz_.0','{"_tag":"ToolFinished","name":"pack","parts":[{"type":"text","text":"pack done"}],"key":"0/0.0.0","parentKey":"0","path":["depot"],"at":1748736009032}');
INSERT INTO troupe_events VALUES('model',3,'E7RDNZhxP_pm2qUg.0','{"_tag":"StepFinished","model":"test","stopReason":"toolCalls","usage":{"inputTokens":0,"outputTokens":0,"cacheReadTokens":0,"cacheWriteTokens":0,"reasoningTokens":0,"byModel":{},"unreported":["depot"]},"askedAt":1748736008806,"repliedAt":1748736008913,"key":"0/0.0","parentKey":"0","path":["depot"],"at":1748736009053}');
INSERT INTO troupe_events VALUES('model',4,'VbOkJVIXx9S5uuEt.0','{"_tag":"ToolStarted","name":"count","input":{},"key":"0/0.1.0","parentKey":"0","path":["depot"],"at":1748736009154}');
INSERT INTO troupe_events VALUES('model',5,'z4ZgEXPgOfiBGVOG.0','{"_tag":"ToolFinished","name":"count","parts":[{"type":"text","text":"count done"}],"key":"0/0.1.0","parentKey":"0","path":["depot"],"at":1748736009248}');
INSERT INTO troupe_events VALUES('model',6,'DDY9GiMX2FTunlKW.0','{"_tag":"StepFinished","model":"test","stopReason":"toolCalls","usage":{"inputTokens":0,"outputTokens":0,"cacheReadTokens":0,"cacheWriteTokens":0,"reasoningTokens":0,"byModel":{},"unreported":["depot"]},"askedAt":1748736009061,"repliedAt":1748736009154,"key":"0/0.1","parentKey":"0","path":["depot"],"at":1748736009261}');
INSERT INTO troupe_events VALUES('model',7,'m1vdCSbdNFmXsUCv.0','{"_tag":"ToolStarted","name":"ship","input":{},"key":"0/0.2.0","parentKey":"0","path":["depot"],"at":1748736009373}');
INSERT INTO troupe_events VALUES('model',8,'zZyy7U_95_WKxoC4.0','{"_tag":"ToolFinished","name":"ship","parts":[{"type":"text","text":"ship done"}],"key":"0/0.2.0","parentKey":"0","path":["depot"],"at":1748736009594}');
INSERT INTO troupe_events VALUES('model',9,'9M6le-JoIrSIwT-R.0','{"_tag":"StepFinished","model":"test","stopReason":"toolCalls","usage":{"inputTokens":0,"outputTokens":0,"cacheReadTokens":0,"cacheWriteTokens":0,"reasoningTokens":0,"byModel":{},"unreported":["depot"]},"askedAt":1748736009268,"repliedAt":1748736009368,"key":"0/0.2","parentKey":"0","path":["depot"],"at":1748736009605}');
INSERT INTO troupe_events VALUES('model',10,'-79hVB1vkry4jRtf','{"_tag":"TextDelta","text":"pack done | count done | ship done","key":"0/0.3","parentKey":"0","path":["depot"],"at":1748736009680}');
INSERT INTO troupe_events VALUES('count',0,'rOUoYW6bGBS3lJY7.0','{"_tag":"AgentStarted","agentId":"depot","input":[{"type":"text","text":"Hi"}],"key":"0","path":["depot"],"at":1748736009823}');
INSERT INTO troupe_events VALUES('count',1,'P5OmHDqEyuDCbv3D.0','{"_tag":"ToolStarted","name":"pack","input":{},"key":"0/0.0.0","parentKey":"0","path":["depot"],"at":1748736009996}');
INSERT INTO troupe_events VALUES('count',2,'L4hQuWO79Q0kBaz_.0','{"_tag":"ToolFinished","name":"pack","parts":[{"type":"text","text":"pack done"}],"key":"0/0.0.0","parentKey":"0","path":["depot"],"at":1748736010126}');
INSERT INTO troupe_events VALUES('count',3,'E7RDNZhxP_pm2qUg.0','{"_tag":"StepFinished","model":"test","stopReason":"toolCalls","usage":{"inputTokens":0,"outputTokens":0,"cacheReadTokens":0,"cacheWriteTokens":0,"reasoningTokens":0,"byModel":{},"unreported":["depot"]},"askedAt":1748736009922,"repliedAt":1748736009992,"key":"0/0.0","parentKey":"0","path":["depot"],"at":1748736010133}');
INSERT INTO troupe_events VALUES('count',4,'VbOkJVIXx9S5uuEt.0','{"_tag":"ToolStarted","name":"count","input":{},"key":"0/0.1.0","parentKey":"0","path":["depot"],"at":1748736010236}');
INSERT INTO troupe_events VALUES('ship',0,'rOUoYW6bGBS3lJY7.0','{"_tag":"AgentStarted","agentId":"depot","input":[{"type":"text","text":"Hi"}],"key":"0","path":["depot"],"at":1748736010483}');
INSERT INTO troupe_events VALUES('ship',1,'P5OmHDqEyuDCbv3D.0','{"_tag":"ToolStarted","name":"pack","input":{},"key":"0/0.0.0","parentKey":"0","path":["depot"],"at":1748736010670}');
INSERT INTO troupe_events VALUES('ship',2,'L4hQuWO79Q0kBaz_.0','{"_tag":"ToolFinished","name":"pack","parts":[{"type":"text","text":"pack done"}],"key":"0/0.0.0","parentKey":"0","path":["depot"],"at":1748736010770}');
INSERT INTO troupe_events VALUES('ship',3,'E7RDNZhxP_pm2qUg.0','{"_tag":"StepFinished","model":"test","stopReason":"toolCalls","usage":{"inputTokens":0,"outputTokens":0,"cacheReadTokens":0,"cacheWriteTokens":0,"reasoningTokens":0,"byModel":{},"unreported":["depot"]},"askedAt":1748736010590,"repliedAt":1748736010670,"key":"0/0.0","parentKey":"0","path":["depot"],"at":1748736010783}');
INSERT INTO troupe_events VALUES('ship',4,'VbOkJVIXx9S5uuEt.0','{"_tag":"ToolStarted","name":"count","input":{},"key":"0/0.1.0","parentKey":"0","path":["depot"],"at":1748736010867}');
INSERT INTO troupe_events VALUES('ship',5,'z4ZgEXPgOfiBGVOG.0','{"_tag":"ToolFinished","name":"count","parts":[{"type":"text","text":"count done"}],"key":"0/0.1.0","parentKey":"0","path":["depot"],"at":1748736010962}');
INSERT INTO troupe_events VALUES('ship',6,'DDY9GiMX2FTunlKW.0','{"_tag":"StepFinished","model":"test","stopReason":"toolCalls","usage":{"inputTokens":0,"outputTokens":0,"cacheReadTokens":0,"cacheWriteTokens":0,"reasoningTokens":0,"byModel":{},"unreported":["depot"]},"askedAt":1748736010793,"repliedAt":1748736010866,"key":"0/0.1","parentKey":"0","path":["depot"],"at":1748736010972}');
INSERT INTO troupe_events VALUES('ship',7,'m1vdCSbdNFmXsUCv.0','{"_tag":"ToolStarted","name":"ship","input":{},"key":"0/0.2.0","parentKey":"0","path":["depot"],"at":1748736011063}');
INSERT INTO troupe_events VALUES('deadline',0,'rOUoYW6bGBS3lJY7.0','{"_tag":"AgentStarted","agentId":"depot","input":[{"type":"text","text":"Hi"}],"key":"0","path":["depot"],"at":1748736011327}');
INSERT INTO troupe_events VALUES('deadline',1,'P5OmHDqEyuDCbv3D.0','{"_tag":"ToolStarted","name":"pack","input":{},"key":"0/0.0.0","parentKey":"0","path":["depot"],"at":1748736011630}');
INSERT INTO troupe_events VALUES('deadline',2,'L4hQuWO79Q0kBaz_.0','{"_tag":"ToolFinished","name":"pack","parts":[{"type":"text","text":"pack done"}],"key":"0/0.0.0","parentKey":"0","path":["depot"],"at":1748736011669}');
INSERT INTO troupe_events VALUES('deadline',3,'E7RDNZhxP_pm2qUg.0','{"_tag":"StepFinished","model":"test","stopReason":"toolCalls","usage":{"inputTokens":0,"outputTokens":0,"cacheReadTokens":0,"cacheWriteTokens":0,"reasoningTokens":0,"byModel":{},"unreported":["depot"]},"askedAt":1748736011518,"repliedAt":1748736011629,"key":"0/0.0","parentKey":"0","path":["depot"],"at":1748736011675}');
INSERT INTO troupe_events VALUES('deadline',4,'VbOkJVIXx9S5uuEt.0','{"_tag":"ToolStarted","name":"count","input":{},"key":"0/0.1.0","parentKey":"0","path":["depot"],"at":1748736011705}');
INSERT INTO troupe_events VALUES('deadline',5,'z4ZgEXPgOfiBGVOG.0','{"_tag":"ToolFinished","name":"count","parts":[{"type":"text","text":"count done"}],"key":"0/0.1.0","parentKey":"0","path":["depot"],"at":1748736011745}');
INSERT INTO troupe_events VALUES('deadline',6,'DDY9GiMX2FTunlKW.0','{"_tag":"StepFinished","model":"test","stopReason":"toolCalls","usage":{"inputTokens":0,"outputTokens":0,"cacheReadTokens":0,"cacheWriteTokens":0,"reasoningTokens":0,"byModel":{},"unreported":["depot"]},"askedAt":1748736011680,"repliedAt":1748736011705,"key":"0/0.1","parentKey":"0","path":["depot"],"at":1748736011748}');
INSERT INTO troupe_events VALUES('deadline',7,'m1vdCSbdNFmXsUCv.0','{"_tag":"ToolStarted","name":"ship","input":{},"key":"0/0.2.0","parentKey":"0","path":["depot"],"at":1748736011846}');
INSERT INTO troupe_events VALUES('deadline',8,'g4UM04CB0j4__8ZV.0','{"_tag":"InputRequested","request":{"kind":"approval","id":"0/0.2.0:approval","path":["depot"],"question":"Allow ship to run with {}?","tool":"ship","input":{}},"key":"0/0.2.0","parentKey":"0","path":["depot"],"at":1748736011878}');
CREATE TABLE IF NOT EXISTS "cluster_migrations" (
  migration_id integer PRIMARY KEY NOT NULL,
  created_at datetime NOT NULL DEFAULT current_timestamp,
  name VARCHAR(255) NOT NULL
);
INSERT INTO cluster_migrations VALUES(1,'2026-12-25 15:50:46','create_tables');
INSERT INTO cluster_migrations VALUES(2,'2026-12-25 15:50:46','entity_type_size');
INSERT INTO cluster_migrations VALUES(3,'2026-12-25 15:50:46','pg_messages_rowid_index');
INSERT INTO cluster_migrations VALUES(4,'2026-12-25 15:50:46','mssql_lookup_indexes');
INSERT INTO cluster_migrations VALUES(5,'2026-12-25 15:50:46','retention_index');
INSERT INTO cluster_migrations VALUES(6,'2026-12-25 15:50:46','address_index');
CREATE TABLE IF NOT EXISTS "cluster_messages" (
              id INTEGER PRIMARY KEY,
              message_id TEXT,
              shard_id TEXT NOT NULL,
              entity_type TEXT NOT NULL,
              entity_id TEXT NOT NULL,
              kind INTEGER NOT NULL,
              tag TEXT,
              payload TEXT,
              headers TEXT,
              trace_id TEXT,
              span_id TEXT,
              sampled BOOLEAN,
              processed BOOLEAN NOT NULL DEFAULT FALSE,
              request_id INTEGER NOT NULL,
              reply_id INTEGER,
              last_reply_id INTEGER,
              last_read TEXT,
              deliver_at INTEGER,
              UNIQUE (message_id)
            );
INSERT INTO cluster_messages VALUES(54720602733916160,'Workflow/effect-troupe/Run/92cc39ca91e73cd04ff2479ea99bbf30/run/','default:120','Workflow/effect-troupe/Run','92cc39ca91e73cd04ff2479ea99bbf30',0,'run','{"runId":"model","execution":"4bdd1f1d-6127-4efb-b8a5-8bfff9426a88"}','{}','3e956823d97fd3028040b2cfe949c560','811acdd0a2194d94',1,0,54720602733916160,NULL,NULL,'2026-12-25 15:50:47',NULL);
INSERT INTO cluster_messages VALUES(54720604154101760,'Workflow/effect-troupe/Run/92cc39ca91e73cd04ff2479ea99bbf30/activity/q4occaoPeOt9Faji/1','default:120','Workflow/effect-troupe/Run','92cc39ca91e73cd04ff2479ea99bbf30',0,'activity','{"name":"q4occaoPeOt9Faji","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720604154101760,NULL,54720604326068224,'2026-12-25 15:50:47',NULL);
INSERT INTO cluster_messages VALUES(54720604703555584,'Workflow/effect-troupe/Run/92cc39ca91e73cd04ff2479ea99bbf30/activity/d5_o66R6kVB4hYP1/1','default:120','Workflow/effect-troupe/Run','92cc39ca91e73cd04ff2479ea99bbf30',0,'activity','{"name":"d5_o66R6kVB4hYP1","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720604703555584,NULL,54720604967796736,'2026-12-25 15:50:47',NULL);
INSERT INTO cluster_messages VALUES(54720605181706240,'Workflow/effect-troupe/Run/92cc39ca91e73cd04ff2479ea99bbf30/activity/6ua9QPVVhsi-vMyn/1','default:120','Workflow/effect-troupe/Run','92cc39ca91e73cd04ff2479ea99bbf30',0,'activity','{"name":"6ua9QPVVhsi-vMyn","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720605181706240,NULL,54720605483696128,'2026-12-25 15:50:47',NULL);
INSERT INTO cluster_messages VALUES(54720605718577152,'Workflow/effect-troupe/Run/92cc39ca91e73cd04ff2479ea99bbf30/activity/OEIYM5vN-bT6Skmb/1','default:120','Workflow/effect-troupe/Run','92cc39ca91e73cd04ff2479ea99bbf30',0,'activity','{"name":"OEIYM5vN-bT6Skmb","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720605718577152,NULL,54720606016372736,'2026-12-25 15:50:47',NULL);
INSERT INTO cluster_messages VALUES(54720606184144896,'Workflow/effect-troupe/Run/92cc39ca91e73cd04ff2479ea99bbf30/activity/cr6-wWRJiRG3dkeF/1','default:120','Workflow/effect-troupe/Run','92cc39ca91e73cd04ff2479ea99bbf30',0,'activity','{"name":"cr6-wWRJiRG3dkeF","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720606184144896,NULL,54720606423220224,'2026-12-25 15:50:47',NULL);
INSERT INTO cluster_messages VALUES(54720606582603776,'Workflow/effect-troupe/Run/92cc39ca91e73cd04ff2479ea99bbf30/activity/mwk-qM9jCOmdNxOA/1','default:120','Workflow/effect-troupe/Run','92cc39ca91e73cd04ff2479ea99bbf30',0,'activity','{"name":"mwk-qM9jCOmdNxOA","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720606582603776,NULL,54720606909759488,'2026-12-25 15:50:47',NULL);
INSERT INTO cluster_messages VALUES(54720607111086080,'Workflow/effect-troupe/Run/92cc39ca91e73cd04ff2479ea99bbf30/activity/MDyidsRrHlxi4UZI/1','default:120','Workflow/effect-troupe/Run','92cc39ca91e73cd04ff2479ea99bbf30',0,'activity','{"name":"MDyidsRrHlxi4UZI","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720607111086080,NULL,54720607345967104,'2026-12-25 15:50:48',NULL);
INSERT INTO cluster_messages VALUES(54720607480184832,'Workflow/effect-troupe/Run/92cc39ca91e73cd04ff2479ea99bbf30/activity/eMsygi1txjKZ7q1B/1','default:120','Workflow/effect-troupe/Run','92cc39ca91e73cd04ff2479ea99bbf30',0,'activity','{"name":"eMsygi1txjKZ7q1B","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720607480184832,NULL,54720607811534848,'2026-12-25 15:50:48',NULL);
INSERT INTO cluster_messages VALUES(54720608084164608,'Workflow/effect-troupe/Run/92cc39ca91e73cd04ff2479ea99bbf30/activity/IjgP1F83_OIE6Ce5/1','default:120','Workflow/effect-troupe/Run','92cc39ca91e73cd04ff2479ea99bbf30',0,'activity','{"name":"IjgP1F83_OIE6Ce5","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,0,54720608084164608,NULL,NULL,'2026-12-25 15:50:48',NULL);
INSERT INTO cluster_messages VALUES(54720608524566528,'Workflow/effect-troupe/Run/6dd8a727cfcd784b814da81b4ce61303/run/','default:148','Workflow/effect-troupe/Run','6dd8a727cfcd784b814da81b4ce61303',0,'run','{"runId":"count","execution":"dcb6a80c-11ec-4368-93b9-948c8b0aa598"}','{}','456abccc4e29755288b1730746480d01','48ad950c7bf492ea',1,0,54720608524566528,NULL,NULL,'2026-12-25 15:50:48',NULL);
INSERT INTO cluster_messages VALUES(54720608985939968,'Workflow/effect-troupe/Run/6dd8a727cfcd784b814da81b4ce61303/activity/q4occaoPeOt9Faji/1','default:148','Workflow/effect-troupe/Run','6dd8a727cfcd784b814da81b4ce61303',0,'activity','{"name":"q4occaoPeOt9Faji","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720608985939968,NULL,54720609229209600,'2026-12-25 15:50:48',NULL);
INSERT INTO cluster_messages VALUES(54720609325678592,'Workflow/effect-troupe/Run/6dd8a727cfcd784b814da81b4ce61303/activity/d5_o66R6kVB4hYP1/1','default:148','Workflow/effect-troupe/Run','6dd8a727cfcd784b814da81b4ce61303',0,'activity','{"name":"d5_o66R6kVB4hYP1","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720609325678592,NULL,54720609535393792,'2026-12-25 15:50:48',NULL);
INSERT INTO cluster_messages VALUES(54720609673805824,'Workflow/effect-troupe/Run/6dd8a727cfcd784b814da81b4ce61303/activity/6ua9QPVVhsi-vMyn/1','default:148','Workflow/effect-troupe/Run','6dd8a727cfcd784b814da81b4ce61303',0,'activity','{"name":"6ua9QPVVhsi-vMyn","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720609673805824,NULL,54720610030321664,'2026-12-25 15:50:48',NULL);
INSERT INTO cluster_messages VALUES(54720610265202688,'Workflow/effect-troupe/Run/6dd8a727cfcd784b814da81b4ce61303/activity/OEIYM5vN-bT6Skmb/1','default:148','Workflow/effect-troupe/Run','6dd8a727cfcd784b814da81b4ce61303',0,'activity','{"name":"OEIYM5vN-bT6Skmb","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720610265202688,NULL,54720610483306496,'2026-12-25 15:50:48',NULL);
INSERT INTO cluster_messages VALUES(54720610697216000,'Workflow/effect-troupe/Run/6dd8a727cfcd784b814da81b4ce61303/activity/cr6-wWRJiRG3dkeF/1','default:148','Workflow/effect-troupe/Run','6dd8a727cfcd784b814da81b4ce61303',0,'activity','{"name":"cr6-wWRJiRG3dkeF","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,0,54720610697216000,NULL,NULL,'2026-12-25 15:50:48',NULL);
INSERT INTO cluster_messages VALUES(54720611292807168,'Workflow/effect-troupe/Run/96913ff0b1985a78ff7cf1ca01ca2df1/run/','default:8','Workflow/effect-troupe/Run','96913ff0b1985a78ff7cf1ca01ca2df1',0,'run','{"runId":"ship","execution":"949d3748-40be-45ea-9b6e-80f2055f7d2e"}','{}','58b898d752f520e3ab80a543be54c28e','4b8cd4bc59f48758',1,0,54720611292807168,NULL,NULL,'2026-12-25 15:50:49',NULL);
INSERT INTO cluster_messages VALUES(54720611783540736,'Workflow/effect-troupe/Run/96913ff0b1985a78ff7cf1ca01ca2df1/activity/q4occaoPeOt9Faji/1','default:8','Workflow/effect-troupe/Run','96913ff0b1985a78ff7cf1ca01ca2df1',0,'activity','{"name":"q4occaoPeOt9Faji","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720611783540736,NULL,54720611997450240,'2026-12-25 15:50:49',NULL);
INSERT INTO cluster_messages VALUES(54720612127473664,'Workflow/effect-troupe/Run/96913ff0b1985a78ff7cf1ca01ca2df1/activity/d5_o66R6kVB4hYP1/1','default:8','Workflow/effect-troupe/Run','96913ff0b1985a78ff7cf1ca01ca2df1',0,'activity','{"name":"d5_o66R6kVB4hYP1","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720612127473664,NULL,54720612374937600,'2026-12-25 15:50:49',NULL);
INSERT INTO cluster_messages VALUES(54720612551098368,'Workflow/effect-troupe/Run/96913ff0b1985a78ff7cf1ca01ca2df1/activity/6ua9QPVVhsi-vMyn/1','default:8','Workflow/effect-troupe/Run','96913ff0b1985a78ff7cf1ca01ca2df1',0,'activity','{"name":"6ua9QPVVhsi-vMyn","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720612551098368,NULL,54720612827922432,'2026-12-25 15:50:49',NULL);
INSERT INTO cluster_messages VALUES(54720612978917376,'Workflow/effect-troupe/Run/96913ff0b1985a78ff7cf1ca01ca2df1/activity/OEIYM5vN-bT6Skmb/1','default:8','Workflow/effect-troupe/Run','96913ff0b1985a78ff7cf1ca01ca2df1',0,'activity','{"name":"OEIYM5vN-bT6Skmb","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720612978917376,NULL,54720613209604096,'2026-12-25 15:50:49',NULL);
INSERT INTO cluster_messages VALUES(54720613364793344,'Workflow/effect-troupe/Run/96913ff0b1985a78ff7cf1ca01ca2df1/activity/cr6-wWRJiRG3dkeF/1','default:8','Workflow/effect-troupe/Run','96913ff0b1985a78ff7cf1ca01ca2df1',0,'activity','{"name":"cr6-wWRJiRG3dkeF","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720613364793344,NULL,54720613574508544,'2026-12-25 15:50:49',NULL);
INSERT INTO cluster_messages VALUES(54720613784223744,'Workflow/effect-troupe/Run/96913ff0b1985a78ff7cf1ca01ca2df1/activity/mwk-qM9jCOmdNxOA/1','default:8','Workflow/effect-troupe/Run','96913ff0b1985a78ff7cf1ca01ca2df1',0,'activity','{"name":"mwk-qM9jCOmdNxOA","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720613784223744,NULL,54720614027493376,'2026-12-25 15:50:49',NULL);
INSERT INTO cluster_messages VALUES(54720614186876928,'Workflow/effect-troupe/Run/96913ff0b1985a78ff7cf1ca01ca2df1/activity/MDyidsRrHlxi4UZI/1','default:8','Workflow/effect-troupe/Run','96913ff0b1985a78ff7cf1ca01ca2df1',0,'activity','{"name":"MDyidsRrHlxi4UZI","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720614186876928,NULL,54720614425952256,'2026-12-25 15:50:49',NULL);
INSERT INTO cluster_messages VALUES(54720614543392768,'Workflow/effect-troupe/Run/96913ff0b1985a78ff7cf1ca01ca2df1/activity/eMsygi1txjKZ7q1B/1','default:8','Workflow/effect-troupe/Run','96913ff0b1985a78ff7cf1ca01ca2df1',0,'activity','{"name":"eMsygi1txjKZ7q1B","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,0,54720614543392768,NULL,NULL,'2026-12-25 15:50:49',NULL);
INSERT INTO cluster_messages VALUES(54720614836994048,'Workflow/effect-troupe/Run/51ac94e6b0ae4311506ded2ea0412d0c/run/','default:29','Workflow/effect-troupe/Run','51ac94e6b0ae4311506ded2ea0412d0c',0,'run','{"runId":"deadline","execution":"ec028fba-cd74-4d27-979c-71a47920628e"}','{}','c7e76babd00a669cac1403773b38288e','669fcbe3bcb7c5c2',1,1,54720614836994048,NULL,54720618314072064,'2026-12-25 15:50:49',NULL);
INSERT INTO cluster_messages VALUES(54720615344504832,'Workflow/effect-troupe/Run/51ac94e6b0ae4311506ded2ea0412d0c/activity/q4occaoPeOt9Faji/1','default:29','Workflow/effect-troupe/Run','51ac94e6b0ae4311506ded2ea0412d0c',0,'activity','{"name":"q4occaoPeOt9Faji","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720615344504832,NULL,54720615919124480,'2026-12-25 15:50:50',NULL);
INSERT INTO cluster_messages VALUES(54720616019787776,'Workflow/effect-troupe/Run/51ac94e6b0ae4311506ded2ea0412d0c/activity/d5_o66R6kVB4hYP1/1','default:29','Workflow/effect-troupe/Run','51ac94e6b0ae4311506ded2ea0412d0c',0,'activity','{"name":"d5_o66R6kVB4hYP1","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720616019787776,NULL,54720616439218176,'2026-12-25 15:50:50',NULL);
INSERT INTO cluster_messages VALUES(54720616523104256,'Workflow/effect-troupe/Run/51ac94e6b0ae4311506ded2ea0412d0c/activity/6ua9QPVVhsi-vMyn/1','default:29','Workflow/effect-troupe/Run','51ac94e6b0ae4311506ded2ea0412d0c',0,'activity','{"name":"6ua9QPVVhsi-vMyn","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720616523104256,NULL,54720616606990336,'2026-12-25 15:50:50',NULL);
INSERT INTO cluster_messages VALUES(54720616699265024,'Workflow/effect-troupe/Run/51ac94e6b0ae4311506ded2ea0412d0c/activity/OEIYM5vN-bT6Skmb/1','default:29','Workflow/effect-troupe/Run','51ac94e6b0ae4311506ded2ea0412d0c',0,'activity','{"name":"OEIYM5vN-bT6Skmb","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720616699265024,NULL,54720616762179584,'2026-12-25 15:50:50',NULL);
INSERT INTO cluster_messages VALUES(54720616854454272,'Workflow/effect-troupe/Run/51ac94e6b0ae4311506ded2ea0412d0c/activity/cr6-wWRJiRG3dkeF/1','default:29','Workflow/effect-troupe/Run','51ac94e6b0ae4311506ded2ea0412d0c',0,'activity','{"name":"cr6-wWRJiRG3dkeF","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720616854454272,NULL,54720616934146048,'2026-12-25 15:50:50',NULL);
INSERT INTO cluster_messages VALUES(54720616988672000,'Workflow/effect-troupe/Run/51ac94e6b0ae4311506ded2ea0412d0c/activity/mwk-qM9jCOmdNxOA/1','default:29','Workflow/effect-troupe/Run','51ac94e6b0ae4311506ded2ea0412d0c',0,'activity','{"name":"mwk-qM9jCOmdNxOA","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720616988672000,NULL,54720617336799232,'2026-12-25 15:50:50',NULL);
INSERT INTO cluster_messages VALUES(54720617424879616,'Workflow/effect-troupe/Run/51ac94e6b0ae4311506ded2ea0412d0c/activity/MDyidsRrHlxi4UZI/1','default:29','Workflow/effect-troupe/Run','51ac94e6b0ae4311506ded2ea0412d0c',0,'activity','{"name":"MDyidsRrHlxi4UZI","attempt":1,"withTransaction":false}','{}',NULL,NULL,NULL,1,54720617424879616,NULL,54720617496182784,'2026-12-25 15:50:50',NULL);
INSERT INTO cluster_messages VALUES(54720617907224576,'Workflow/-/DurableClock/51ac94e6b0ae4311506ded2ea0412d0c/run/wake/1','default:29','Workflow/-/DurableClock','51ac94e6b0ae4311506ded2ea0412d0c',0,'run','{"name":"wake/1","workflowName":"effect-troupe/Run","wakeUp":1748739611218}','{}','c7e76babd00a669cac1403773b38288e','b3f63ed3c90e498c',1,0,54720617907224576,NULL,NULL,NULL,1748739611218);
CREATE TABLE IF NOT EXISTS "cluster_replies" (
              id INTEGER PRIMARY KEY,
              kind INTEGER,
              request_id INTEGER NOT NULL,
              payload TEXT NOT NULL,
              sequence INTEGER,
              acked BOOLEAN NOT NULL DEFAULT FALSE,
              UNIQUE (request_id, kind),
              UNIQUE (request_id, sequence)
            );
INSERT INTO cluster_replies VALUES(54720604326068224,0,54720604154101760,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"oJg1PMgjRTtEWNoa\",\"ok\":true,\"value\":{\"inactive\":[],\"names\":[\"pack\",\"count\",\"ship\"]},\"order\":1}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720604967796736,0,54720604703555584,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"I6cUzkK7_D-TR--i\",\"ok\":true,\"value\":{\"model\":\"test\",\"text\":\"\",\"toolCalls\":[{\"id\":\"pack\",\"name\":\"pack\",\"arguments\":\"{}\"}],\"stopReason\":\"toolCalls\"},\"order\":2}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720605483696128,0,54720605181706240,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"MUyaT-yS8Mfb9jrf\",\"ok\":true,\"value\":[{\"type\":\"text\",\"text\":\"pack done\"}],\"order\":3}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720606016372736,0,54720605718577152,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"I6cUzkK7_D-TR--i\",\"ok\":true,\"value\":{\"model\":\"test\",\"text\":\"\",\"toolCalls\":[{\"id\":\"count\",\"name\":\"count\",\"arguments\":\"{}\"}],\"stopReason\":\"toolCalls\"},\"order\":4}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720606423220224,0,54720606184144896,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"ZINMpVy07nPnJML0\",\"ok\":true,\"value\":[{\"type\":\"text\",\"text\":\"count done\"}],\"order\":5}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720606909759488,0,54720606582603776,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"I6cUzkK7_D-TR--i\",\"ok\":true,\"value\":{\"model\":\"test\",\"text\":\"\",\"toolCalls\":[{\"id\":\"ship\",\"name\":\"ship\",\"arguments\":\"{}\"}],\"stopReason\":\"toolCalls\"},\"order\":6}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720607345967104,0,54720607111086080,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"j8CcZkBvfDfvj-7R\",\"ok\":true,\"value\":false,\"order\":7}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720607811534848,0,54720607480184832,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"4ud61r5ehu6o-DVh\",\"ok\":true,\"value\":[{\"type\":\"text\",\"text\":\"ship done\"}],\"order\":8}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720609229209600,0,54720608985939968,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"oJg1PMgjRTtEWNoa\",\"ok\":true,\"value\":{\"inactive\":[],\"names\":[\"pack\",\"count\",\"ship\"]},\"order\":1}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720609535393792,0,54720609325678592,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"I6cUzkK7_D-TR--i\",\"ok\":true,\"value\":{\"model\":\"test\",\"text\":\"\",\"toolCalls\":[{\"id\":\"pack\",\"name\":\"pack\",\"arguments\":\"{}\"}],\"stopReason\":\"toolCalls\"},\"order\":2}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720610030321664,0,54720609673805824,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"MUyaT-yS8Mfb9jrf\",\"ok\":true,\"value\":[{\"type\":\"text\",\"text\":\"pack done\"}],\"order\":3}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720610483306496,0,54720610265202688,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"I6cUzkK7_D-TR--i\",\"ok\":true,\"value\":{\"model\":\"test\",\"text\":\"\",\"toolCalls\":[{\"id\":\"count\",\"name\":\"count\",\"arguments\":\"{}\"}],\"stopReason\":\"toolCalls\"},\"order\":4}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720611997450240,0,54720611783540736,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"oJg1PMgjRTtEWNoa\",\"ok\":true,\"value\":{\"inactive\":[],\"names\":[\"pack\",\"count\",\"ship\"]},\"order\":1}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720612374937600,0,54720612127473664,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"I6cUzkK7_D-TR--i\",\"ok\":true,\"value\":{\"model\":\"test\",\"text\":\"\",\"toolCalls\":[{\"id\":\"pack\",\"name\":\"pack\",\"arguments\":\"{}\"}],\"stopReason\":\"toolCalls\"},\"order\":2}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720612827922432,0,54720612551098368,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"MUyaT-yS8Mfb9jrf\",\"ok\":true,\"value\":[{\"type\":\"text\",\"text\":\"pack done\"}],\"order\":3}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720613209604096,0,54720612978917376,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"I6cUzkK7_D-TR--i\",\"ok\":true,\"value\":{\"model\":\"test\",\"text\":\"\",\"toolCalls\":[{\"id\":\"count\",\"name\":\"count\",\"arguments\":\"{}\"}],\"stopReason\":\"toolCalls\"},\"order\":4}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720613574508544,0,54720613364793344,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"ZINMpVy07nPnJML0\",\"ok\":true,\"value\":[{\"type\":\"text\",\"text\":\"count done\"}],\"order\":5}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720614027493376,0,54720613784223744,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"I6cUzkK7_D-TR--i\",\"ok\":true,\"value\":{\"model\":\"test\",\"text\":\"\",\"toolCalls\":[{\"id\":\"ship\",\"name\":\"ship\",\"arguments\":\"{}\"}],\"stopReason\":\"toolCalls\"},\"order\":6}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720614425952256,0,54720614186876928,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"j8CcZkBvfDfvj-7R\",\"ok\":true,\"value\":false,\"order\":7}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720615919124480,0,54720615344504832,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"oJg1PMgjRTtEWNoa\",\"ok\":true,\"value\":{\"inactive\":[],\"names\":[\"pack\",\"count\",\"ship\"]},\"order\":1}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720616439218176,0,54720616019787776,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"I6cUzkK7_D-TR--i\",\"ok\":true,\"value\":{\"model\":\"test\",\"text\":\"\",\"toolCalls\":[{\"id\":\"pack\",\"name\":\"pack\",\"arguments\":\"{}\"}],\"stopReason\":\"toolCalls\"},\"order\":2}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720616606990336,0,54720616523104256,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"MUyaT-yS8Mfb9jrf\",\"ok\":true,\"value\":[{\"type\":\"text\",\"text\":\"pack done\"}],\"order\":3}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720616762179584,0,54720616699265024,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"I6cUzkK7_D-TR--i\",\"ok\":true,\"value\":{\"model\":\"test\",\"text\":\"\",\"toolCalls\":[{\"id\":\"count\",\"name\":\"count\",\"arguments\":\"{}\"}],\"stopReason\":\"toolCalls\"},\"order\":4}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720616934146048,0,54720616854454272,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"ZINMpVy07nPnJML0\",\"ok\":true,\"value\":[{\"type\":\"text\",\"text\":\"count done\"}],\"order\":5}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720617336799232,0,54720616988672000,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"I6cUzkK7_D-TR--i\",\"ok\":true,\"value\":{\"model\":\"test\",\"text\":\"\",\"toolCalls\":[{\"id\":\"ship\",\"name\":\"ship\",\"arguments\":\"{}\"}],\"stopReason\":\"toolCalls\"},\"order\":6}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720617496182784,0,54720617424879616,'{"_tag":"Success","value":{"_tag":"Complete","exit":{"_tag":"Success","value":"{\"of\":\"j8CcZkBvfDfvj-7R\",\"ok\":true,\"value\":true,\"order\":7}"}}}',NULL,0);
INSERT INTO cluster_replies VALUES(54720618314072064,0,54720614836994048,'{"_tag":"Success","value":{"_tag":"Suspended","cause":null}}',NULL,0);
CREATE INDEX troupe_runs_due on troupe_runs (state) where due = 1;
CREATE INDEX "cluster_messages_shard_idx"
              ON "cluster_messages" (shard_id, processed, last_read, deliver_at)
            ;
CREATE INDEX "cluster_messages_request_id_idx"
              ON "cluster_messages" (request_id)
            ;
CREATE INDEX "cluster_replies_request_lookup_idx"
            ON "cluster_replies" (request_id, kind, acked);
CREATE INDEX "cluster_messages_retention_idx" ON "cluster_messages" (entity_type, processed, last_reply_id);
CREATE INDEX "cluster_messages_address_idx" ON "cluster_messages" (entity_type, entity_id, tag);
COMMIT;
